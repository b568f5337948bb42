"""The built-in operators, a folder for each family."""

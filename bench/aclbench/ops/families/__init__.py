"""The built-in operators, a file for each family."""

"""The short forms that build an operator."""

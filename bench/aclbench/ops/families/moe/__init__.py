"""A mixture of experts: choosing them, and moving tokens there and back."""

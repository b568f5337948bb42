"""Measuring on the cards of a Ray cluster. Only `joining` may be imported where Ray is absent."""

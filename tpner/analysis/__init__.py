"""Attributes of a mention that need no model: its value, its speaker and whether it is negated."""

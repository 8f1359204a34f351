"""Counts of entity values by period, and the reports that present them."""

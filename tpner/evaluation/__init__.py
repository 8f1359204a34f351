"""Scoring predictions against labelled records."""

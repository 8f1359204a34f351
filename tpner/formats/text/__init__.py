"""Text formats with a syntax of their own."""

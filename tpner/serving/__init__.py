"""The HTTP service, and the parts that it shares with the labelling server."""

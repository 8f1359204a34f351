"""The two forms of TP-NER."""

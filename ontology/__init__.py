"""The OWL vocabulary, and its names in Python."""

"""Experiments that compare learners and teacher recipes, and downloads of public data sets."""

"""Algorithms for task routing, out-of-scope detection, clustering and active learning."""

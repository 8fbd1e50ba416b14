"""Validation of SPARQL queries, and their execution in a resource-limited subprocess."""

"""Parsing and serialization of RDF formats."""

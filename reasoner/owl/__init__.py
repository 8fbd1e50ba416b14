"""Compilation of OWL axioms to rules and consistency checks."""

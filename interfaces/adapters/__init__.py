"""Adapters for scikit-learn, spaCy, owlready2 and networkx."""

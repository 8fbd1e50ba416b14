"""The SPARQL index: immutable Oxigraph snapshots that can be rebuilt from the SQLite database."""

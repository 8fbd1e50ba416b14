"""The store: the graph, examples and models, and SPARQL over them."""

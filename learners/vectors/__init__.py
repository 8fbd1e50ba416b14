"""Learners on the embeddings of a frozen encoder: k-NN, Shepard's method, MTL and EBNN."""

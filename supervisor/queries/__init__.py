"""Read-only access to the knowledge base: SPARQL, the task list, proofs and views."""

"""Ingestion of examples, and the training and committing of students."""

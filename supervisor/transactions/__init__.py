"""The write path: stage, infer, check, commit."""

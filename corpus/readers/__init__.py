"""Readers of users' table files: format detection, decoding, and column selection."""

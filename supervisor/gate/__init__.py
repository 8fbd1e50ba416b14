"""The gate: decides which sources and terms a target may use, and builds its grant."""

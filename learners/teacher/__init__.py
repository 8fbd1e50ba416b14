"""Fine-tuning, scoring and export of transformer teachers."""

"""Term statistics, polarities, entities and votes, computed from a task's examples."""

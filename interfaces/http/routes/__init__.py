"""The HTTP routes, in modules that each worker pool imports separately."""

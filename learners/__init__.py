"""Learning algorithms. A learner receives a task's examples and a grant, and returns a model."""

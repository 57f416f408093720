"""In how many directions of the state a task's difference is held."""

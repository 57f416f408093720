"""Running trials: a planner, a fast executor and a reference executor."""

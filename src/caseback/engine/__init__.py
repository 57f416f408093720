"""Running trials: the planner, the tree, batched and reference executors, and generation."""

"""What the studies of the suite `task` share: tasks, their pairs, the two halves, and the gate."""

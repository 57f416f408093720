"""Whether adding a direction moves what the model says, more than other directions of its size."""

"""Through which edges between heads and MLPs the model does a task."""

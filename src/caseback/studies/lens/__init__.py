"""What the model would say at each depth."""

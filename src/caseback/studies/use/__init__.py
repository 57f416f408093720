"""Whether the answer is read from the clock face."""

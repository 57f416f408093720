"""Statistics and geometry on plain arrays."""

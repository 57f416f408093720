"""Whether the values of a cycle lie on a circle."""

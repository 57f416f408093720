"""Whether other languages share the English circle."""

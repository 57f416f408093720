"""A model whose parts have been proved, and the basic ways to read it."""

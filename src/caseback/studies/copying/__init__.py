"""How the model copies from its context, and which heads it needs for that."""

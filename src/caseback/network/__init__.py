"""A transformers model: loading it, its tokens, its parts and its sites."""

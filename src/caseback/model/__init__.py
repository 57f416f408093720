"""Loading a transformers model, finding its parts and proving them."""

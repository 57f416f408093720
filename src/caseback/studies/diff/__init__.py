"""What a fine-tune changed, where, along how many directions, and at what cost."""

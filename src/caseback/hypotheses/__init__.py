"""A claim of your own: one function of the model. See docs/your-claim.md."""

"""The shapes that sets of words have in the model, whether the user names them or a search does."""

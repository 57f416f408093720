"""Whether families of words are directions, and whether those carry over to other words."""

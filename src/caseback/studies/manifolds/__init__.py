"""Whether ordered sets of words lie in their order, round a ring or along a line."""

"""Where a fact moves, by activation patching."""

"""How the residual stream changes from block to block, on ordinary text."""

"""The memory that a batch of pairs takes beside the weights. It needs only a model's sizes, and no torch."""

from typing import Literal, NamedTuple

# What is done with a batch: gradients at sites, gradients through the edges, or runs through the edges.
Work = Literal["sites", "edges", "circuits"]

BATCH_BYTES = 1 << 30
FEWEST_TOKENS, MOST_TOKENS = 64, 192  # A CPU's matrix products gain little past these.
GPU_FACTOR = 4
MOST_STORED = 2 * BATCH_BYTES  # On a CPU, blocks are recomputed rather than take more.


class ModelSizes(NamedTuple):
    """A model's sizes."""

    blocks: int
    heads: int
    width: int

    def token_bytes(self, work: Work, recomputed: bool) -> int:
        """For each token. A `recomputed` block keeps only its input until the backward pass reaches it."""
        # These count states in float32. Through the edges, each head's query, key and value has an input.
        in_a_block = 30 if work == "sites" else 30 + 8 * self.heads
        senders = 0 if work == "sites" else self.blocks * (self.heads + 1)
        values = self.blocks * (16 if work == "sites" else 8)  # of the source, the target and the gradient
        if work == "circuits":
            return 4 * self.width * (values + senders + in_a_block)
        return 4 * self.width * (values + 2 * senders + in_a_block * (2 if recomputed else self.blocks))

    def batch_bytes(self, work: Work, tokens: float) -> float:
        """For so many tokens on a CPU that has room."""
        stored = tokens * self.token_bytes(work, recomputed=False)
        return stored if stored <= MOST_STORED else tokens * self.token_bytes(work, recomputed=True)

    def batch_tokens(self, on_cpu: bool) -> int:
        """How many tokens go in a batch, where there is room. It depends on no machine's memory."""
        tokens = BATCH_BYTES // (4 * self.width * self.blocks * (30 + 10 * self.heads))
        return min(max(tokens, FEWEST_TOKENS), MOST_TOKENS) * (1 if on_cpu else GPU_FACTOR)

"""The keys and values of the tokens with which some rows begin, made once and then only read."""

from contextlib import suppress
from copy import copy
from inspect import signature

from torch import Tensor
from transformers import DynamicCache

from caseback.network import borrowing, hooks
from caseback.network.network import Network


class Prefix(DynamicCache):
    """A cache that does not grow, so that any number of runs can go on from it. It keeps every position."""

    def __init__(self, network: Network, ids: Tensor) -> None:
        """Run `ids` [row, token]. Equal rows are run once."""
        super().__init__()
        # Families are renaming this argument, one at a time.
        is_renamed = "cache" in signature(network.module.get_decoder().forward).parameters
        self._argument = "cache" if is_renamed else "past_key_values"
        self._last_block: int | None = network.depth - 1
        distinct, rows = ids.cpu().unique(dim=0, return_inverse=True)
        self._fill(network, distinct.to(ids.device))
        self._last_block = None
        self.reorder_cache(rows.to(ids.device))

    @property
    def arguments(self) -> dict[str, object]:
        """What has the model go on from this prefix."""
        return {self._argument: self, "use_cache": True}

    @borrowing.borrowing
    def _fill(self, network: Network, ids: Tensor) -> None:
        network.evaluate()
        network.fuse()
        with suppress(_Filled):
            network.module(input_ids=ids, **self.arguments, **hooks.PLAIN_OUTPUT)

    def update(
        self, key_states: Tensor, value_states: Tensor, layer_idx: int, *args: object, **kwargs: object
    ) -> tuple[Tensor, Tensor]:
        """One block's keys and values [row, head, token, size]: the prefix's, and then these."""
        if self._last_block is None:
            return copy(self.layers[layer_idx]).update(key_states, value_states, *args, **kwargs)
        stored = super().update(key_states, value_states, layer_idx, *args, **kwargs)
        if layer_idx == self._last_block:
            raise _Filled
        return stored


class _Filled(Exception):
    """Ends the prefix's pass. Nothing reads the rest of the last block."""

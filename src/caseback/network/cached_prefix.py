"""A prefix as the model's own cache holds it, from which many rows can go on."""

import copy
from dataclasses import dataclass

import torch
from transformers import Cache

from caseback.network.hooks import Arguments
from caseback.network.network import Network


@dataclass(frozen=True, eq=False)
class CachedPrefix:
    """The cache after the tokens `ids`. Models give it different names, so `keyword` is this one's."""

    ids: tuple[int, ...]
    keyword: str
    cache: Cache

    @classmethod
    def of(cls, network: Network, ids: tuple[int, ...]) -> "CachedPrefix":
        """Run the model on `ids`."""
        returned: dict[str, Cache] = {}
        network.forward(ids, [-1], {}, returned)
        ((keyword, cache),) = returned.items()
        return cls(ids, keyword, cache)

    def forked(self, arguments: Arguments, level: int, rows: int) -> Arguments:
        """Block `level`'s arguments, with a copy for each row of the part of the cache that it changes."""
        fork = copy.copy(self.cache)
        fork.layers = list(fork.layers)
        fork.layers[level] = layer = copy.deepcopy(fork.layers[level])
        layer.reorder_cache(torch.zeros(rows, dtype=torch.long))
        args, kwargs = arguments
        return (
            tuple(fork if value is self.cache else value for value in args),
            {name: fork if value is self.cache else value for name, value in kwargs.items()},
        )

"""Attention over a row of nodes from the planner's tree, in which each node sees only its ancestors.

A *tile* is a run of neighbouring queries, with the only keys that any of them can see. Neighbouring tiles
are padded to one shape and stacked, so that they take one call.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from caseback.engine.planner import Batch
from caseback.network.attention import kernel

# Queries in a tile, and keys in a stack. A CPU pays for each masked score; a GPU pays for each call.
CPU_SIZES, GPU_SIZES = (64, 2048), (1024, 4096)


@dataclass(frozen=True)
class Tiles:
    queries: slice
    keys: Tensor  # [tile, key]
    mask: Tensor  # additive: [tile, 1, query, key]
    watched: Tensor  # [3, n]: the tile, key and place in `Batch.watched` of each weight that is wanted


def cut_tiles(batch: Batch, nodes: np.ndarray, visible: np.ndarray, like: Tensor) -> list[Tiles]:
    """Stacks for `nodes`, which are in depth-first order. `visible` is [query position, key position]."""
    order, end, position = batch.order[nodes], batch.order_end[nodes], batch.position[nodes]
    is_watched = np.isin(position, batch.watched)
    # Ancestors are earlier tokens, so a rule that shows all of those adds nothing.
    limited = not visible[np.tri(len(visible), dtype=bool)].all()
    stacks = []
    for queries, seen in _stacks(order, end, *(CPU_SIZES if like.device.type == "cpu" else GPU_SIZES)):
        counts = np.array([len(own) for own in seen])
        real = np.arange(counts.max()) < counts[:, None]
        keys = np.zeros(real.shape, dtype=int)
        keys[real] = np.concatenate(seen)
        places, by_query = order[queries].reshape(len(keys), -1, 1), keys[:, None]
        allowed = (order[by_query] <= places) & (places < end[by_query]) & real[:, None]
        if limited:
            allowed &= visible[position[queries].reshape(places.shape), position[by_query]]
        mask = np.where(allowed[:, None], np.float32(0), np.float32(torch.finfo(like.dtype).min))
        wanted = np.nonzero(is_watched[keys] & real)
        watched = np.stack([*wanted, batch.watched.searchsorted(position[keys[wanted]])])
        indices = [torch.from_numpy(array).to(like.device) for array in (keys, watched)]
        stacks.append(Tiles(queries, indices[0], torch.from_numpy(mask).to(like), indices[1]))
    return stacks


def _stacks(order: np.ndarray, end: np.ndarray, size: int, most: int) -> Iterator[tuple[slice, list]]:
    """The queries of each stack, and the keys of each of its tiles. A short last tile stands alone."""
    start = 0
    seen: list[np.ndarray] = []
    for first in range(0, len(order), size):
        keys = np.flatnonzero(end[: first + size] > order[first])
        if seen and (first + size > len(order) or (len(seen) + 1) * max(map(len, [keys, *seen])) > most):
            yield slice(start, first), seen
            start, seen = first, []
        seen.append(keys)
    if seen:
        yield slice(start, None), seen


@dataclass
class TiledAttention:
    """Stands where a block expects its mask, and does that block's attention."""

    stacks: list[Tiles]
    eager: bool
    watched: int | None = None  # if set, weights are kept in `pattern` [head, node, watched position]
    pattern: Tensor | None = None

    def __call__(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, **options: Any
    ) -> Tensor:
        attend = kernel(module, self.eager or self.watched is not None)
        by_node = [part[0].transpose(0, 1).contiguous() for part in (key, value)]
        outputs, patterns = [], []
        for tiles in self.stacks:
            keys, mask = tiles.keys.to(key.device), tiles.mask.to(key.device)
            asking = query[0, :, tiles.queries].unflatten(1, (len(keys), -1)).transpose(0, 1)
            seen = (part.index_select(0, keys.flatten()).unflatten(0, keys.shape) for part in by_node)
            output, weights = attend(module, asking, *(p.transpose(1, 2) for p in seen), mask, **options)
            outputs.append(output.flatten(0, 1))
            if self.watched is not None:
                patterns.append(_by_position(weights, tiles.watched.to(key.device), self.watched))
        self.pattern = torch.cat(patterns, dim=1) if patterns else None
        return torch.cat(outputs)[None]


def _by_position(weights: Tensor, watched: Tensor, count: int) -> Tensor:
    """From [tile, head, query, key] to [head, node, watched position]."""
    (tiles, heads, queries, _), (tile, key, place) = weights.shape, watched
    total = weights.new_zeros(tiles * count, heads, queries)
    # A query sees one key at each position; the others there have a weight of exactly 0.
    total.index_add_(0, tile * count + place, weights[tile, :, :, key])
    return total.view(tiles, count, heads, queries).permute(2, 0, 3, 1).flatten(1, 2)

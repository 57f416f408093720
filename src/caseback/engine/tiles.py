"""Attention over a row of nodes from the planner's tree, in which each node sees only its ancestors.

A *tile* is a run of neighbouring queries, with the only keys that any of them can see. Neighbouring tiles
are padded to one shape and stacked, so that they take one call. A long unbranched run of nodes is a *chain*:
it needs no mask, which keeps memory linear in a prompt's length.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from caseback.engine.indices import Index, Indices
from caseback.engine.planner import Batch
from caseback.network.attention import Visibility, kernel

# Queries in a tile, and keys in a stack. A CPU pays for each masked score; a GPU pays for each call.
CPU_SIZES, GPU_SIZES = (64, 2048), (1024, 4096)
SHORT_PROMPT = 128  # With less context, a tile's keys are mostly its own nodes, so half the size costs less.
SHORTEST_CHAIN = 1024


@dataclass
class Tiles:
    """A stack of tiles of one shape. Its mask is made on the device, when it is first needed."""

    queries: slice
    keys: Index  # [tile, key]
    of_queries: Index  # [2, tile, query, 1]: each one's `Batch.order` and position
    of_keys: Index  # [3, tile, 1, key]: the same, and `Batch.order_end`, which is 0 for padding
    limit: Visibility | None
    watched: Index  # [3, n]: the tile, key and place in `Batch.watched` of each weight that is wanted
    _mask: Tensor | None = None

    def mask(self, like: Tensor) -> Tensor:
        """Additive: [tile, 1, query, key]."""
        if self._mask is None:
            (order, position), (key_order, key_position, key_end) = self.of_queries(), self.of_keys()
            unseen = (order < key_order) | (order >= key_end)
            if self.limit:
                unseen |= ~self.limit.shows_on_device(position, key_position).to(unseen.device)
            hidden = max(torch.finfo(like.dtype).min, torch.finfo(torch.float32).min)
            self._mask = unseen[:, None].to(like.dtype).mul_(hidden)
        return self._mask.to(like)


@dataclass(frozen=True)
class Chain:
    """One whole sequence, of which the last `count` nodes are the queries."""

    sequence: Index  # [position]
    count: int


Stack = Tiles | Chain


class _Row(NamedTuple):
    """The nodes in a block, depth-first. Each array is indexed by a node's place in the row."""

    order: np.ndarray
    order_end: np.ndarray
    position: np.ndarray

    def seen_by(self, first: int, stop: int) -> np.ndarray:
        """The nodes from `first` up to `stop`, and their ancestors."""
        return np.flatnonzero(self.order_end[:stop] > self.order[first])


def cut_tiles(
    batch: Batch, nodes: np.ndarray, visible: Visibility, fused: bool, indices: Indices, device: torch.device
) -> list[Stack]:
    """Stacks for `nodes`, which are depth-first. Only a `fused` kernel is causal without a mask."""
    row = _Row(batch.order[nodes], batch.order_end[nodes], batch.position[nodes])
    # Ancestors are earlier tokens, so a rule that shows all of those adds nothing.
    limit = visible if visible.hides else None
    size, most_keys = CPU_SIZES if device.type == "cpu" else GPU_SIZES
    if device.type == "cpu" and row.position.max() < SHORT_PROMPT:
        size //= 2
    stacks: list[Stack] = []
    for run, is_chain in _runs(row.position) if fused and limit is None else [(range(len(nodes)), False)]:
        if is_chain:
            stacks.append(Chain(indices.add(row.seen_by(run.start, run.stop)), len(run)))
            continue
        for queries, seen in _stacks(row, run, limit, size, most_keys):
            stacks.append(_tiles(row, queries, seen, limit, batch.watched, indices))
    return stacks


def _runs(positions: np.ndarray) -> Iterator[tuple[range, bool]]:
    """The row in order, as chains and the runs between them."""
    branches = np.flatnonzero(np.diff(positions) != 1) + 1
    done = 0
    for first, stop in pairwise([0, *branches.tolist(), len(positions)]):
        if stop - first >= SHORTEST_CHAIN:
            yield range(done, first), False
            yield range(first, stop), True
            done = stop
    yield range(done, len(positions)), False


def _stacks(
    row: _Row, run: range, limit: Visibility | None, size: int, most_keys: int
) -> Iterator[tuple[slice, list[np.ndarray]]]:
    """The queries of each stack, and the keys of each of its tiles. A short last tile stands alone."""
    start = run.start
    seen: list[np.ndarray] = []
    for first in run[::size]:
        stop = min(first + size, run.stop)
        keys = row.seen_by(first, stop)
        if limit:
            # Windows and chunks only move on, so a key that the earliest query has left behind is never seen.
            earliest, held = row.position[first:stop].min(keepdims=True), row.position[keys]
            keys = keys[(held >= earliest) | limit.shows(earliest, held)]
        if seen and (stop - first < size or (len(seen) + 1) * max(map(len, [keys, *seen])) > most_keys):
            yield slice(start, first), seen
            start, seen = first, []
        seen.append(keys)
    if seen:
        yield slice(start, run.stop), seen


def _tiles(
    row: _Row,
    queries: slice,
    seen: list[np.ndarray],
    limit: Visibility | None,
    watched: np.ndarray,
    indices: Indices,
) -> Tiles:
    counts = np.array([len(visible) for visible in seen])
    real = np.arange(counts.max()) < counts[:, None]  # [tile, key]: what is not padding
    keys = np.zeros(real.shape, dtype=int)
    keys[real] = np.concatenate(seen)
    of_queries = np.stack([row.order[queries], row.position[queries]]).reshape(2, len(keys), -1, 1)
    of_keys = np.stack([row.order[keys], row.position[keys], row.order_end[keys] * real])[:, :, None]
    wanted = np.nonzero(np.isin(row.position[keys], watched) & real)
    weights = np.stack([*wanted, watched.searchsorted(row.position[keys[wanted]])])
    add = indices.add
    return Tiles(queries, add(keys), add(of_queries), add(of_keys), limit, add(weights))


@dataclass
class TiledAttention:
    """Stands where a block expects its mask, and does that block's attention."""

    stacks: list[Stack]
    eager: bool
    watched: int | None = None  # if set, weights are kept in `pattern` [head, node, watched position]
    pattern: Tensor | None = None

    def __call__(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, **options: object
    ) -> Tensor:
        """[1, node, head, size], from a query, key and value that are each [1, head, node, size]."""
        attend = kernel(module, self.eager or self.watched is not None)
        by_node = [part[0].transpose(0, 1).contiguous() for part in (key, value)]
        outputs, patterns = [], []
        for stack in self.stacks:
            if isinstance(stack, Chain):
                whole = (
                    part.index_select(2, stack.sequence().to(key.device)) for part in (query, key, value)
                )
                output, _ = attend(module, *whole, None, **options | {"is_causal": True})
                outputs.append(output[0, -stack.count :])
                continue
            keys, mask = stack.keys().to(key.device), stack.mask(query)
            queries = query[0, :, stack.queries].unflatten(1, (len(keys), -1)).transpose(0, 1)
            seen = (part.index_select(0, keys.flatten()).unflatten(0, keys.shape) for part in by_node)
            output, weights = attend(module, queries, *(p.transpose(1, 2) for p in seen), mask, **options)
            outputs.append(output.flatten(0, 1))
            if self.watched is not None:
                patterns.append(_by_position(weights, stack.watched().to(key.device), self.watched))
        self.pattern = torch.cat(patterns, dim=1) if patterns else None
        return torch.cat(outputs)[None]


def _by_position(weights: Tensor, watched: Tensor, count: int) -> Tensor:
    """From [tile, head, query, key] to [head, node, watched position]."""
    (tiles, heads, queries, _), (tile, key, place) = weights.shape, watched
    total = weights.new_zeros(tiles * count, heads, queries)
    # A query sees one key at each position; the others there have a weight of exactly 0.
    total.index_add_(0, tile * count + place, weights[tile, :, :, key])
    return total.view(tiles, count, heads, queries).permute(2, 0, 3, 1).flatten(1, 2)

"""Attention over a row of nodes from the planner's tree, in which each node sees only its ancestors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from caseback.engine.planner import Batch
from caseback.model.attention import kernel


@dataclass(frozen=True)
class Tile:
    """Neighbouring queries, and the only keys that any of them can see."""

    queries: slice
    keys: slice | Tensor  # A slice where they have no gap, which spares a copy.
    mask: Tensor  # additive: [1, 1, query, key]
    watched: Tensor  # [2, n]: the keys whose weights some read wants, and their places in `Batch.watched`

    def context(self, values: Tensor) -> Tensor:
        if isinstance(self.keys, slice):
            return values[:, :, self.keys]
        return values.index_select(2, self.keys.to(values.device))


def cut_tiles(batch: Batch, nodes: np.ndarray, visible: np.ndarray, like: Tensor) -> list[Tile]:
    """Tiles for `nodes`, which are in depth-first order. `visible` is [query position, key position]."""
    # A CPU pays for each masked score; a GPU pays for each call.
    size = 64 if like.device.type == "cpu" else 1024
    order, end, position = batch.order[nodes], batch.order_end[nodes], batch.position[nodes]
    # Ancestors are earlier tokens, so a rule that shows all of those adds nothing.
    limited = not visible[np.tri(len(visible), dtype=bool)].all()
    seen, hidden = np.float32(0), np.float32(torch.finfo(like.dtype).min)
    is_watched, tiles = np.isin(position, batch.watched), []
    for first in range(0, len(nodes), size):
        queries = slice(first, first + size)
        keys = np.flatnonzero(end[: first + size] > order[first])
        places = order[queries, None]
        allowed = (order[keys] <= places) & (places < end[keys])
        if limited:
            allowed &= visible[position[queries]][:, position[keys]]
        mask = torch.from_numpy(np.where(allowed, seen, hidden)[None, None]).to(like)
        gapless = keys[-1] - keys[0] < len(keys)
        index = slice(keys[0], keys[-1] + 1) if gapless else torch.from_numpy(keys).to(like.device)
        kept = np.flatnonzero(is_watched[keys])
        watched = torch.from_numpy(np.stack([kept, batch.watched.searchsorted(position[keys[kept]])]))
        tiles.append(Tile(queries, index, mask, watched.to(like.device)))
    return tiles


@dataclass
class TiledAttention:
    """Stands where a block expects its mask, and does that block's attention."""

    tiles: list[Tile]
    eager: bool
    watched: int | None = None  # if set, weights are kept in `pattern` [head, node, watched position]
    pattern: Tensor | None = None

    def __call__(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, **options: Any
    ) -> Tensor:
        attend = kernel(module, self.eager or self.watched is not None)
        if self.watched is not None:
            self.pattern = query.new_zeros(*query.shape[1:3], self.watched)
        outputs = []
        for tile in self.tiles:
            context = tile.context(key), tile.context(value), tile.mask.to(key.device)
            output, weights = attend(module, query[:, :, tile.queries], *context, **options)
            outputs.append(output)
            if self.pattern is not None:
                # A query sees one key at each position; the others there have a weight of exactly 0.
                keys, places = tile.watched.to(key.device)
                self.pattern[:, tile.queries].index_add_(2, places, weights[0].index_select(2, keys))
        return torch.cat(outputs, dim=1)

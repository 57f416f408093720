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
    keys: Tensor
    key_positions: Tensor
    mask: Tensor  # additive: [1, 1, query, key]


def cut_tiles(batch: Batch, nodes: np.ndarray, visible: np.ndarray, like: Tensor) -> list[Tile]:
    """Tiles for `nodes`, which are in depth-first order. `visible` is [query position, key position]."""
    # A CPU pays for each masked score; a GPU pays for each call.
    size = 64 if like.device.type == "cpu" else 1024
    order, end, position = batch.order[nodes], batch.order_end[nodes], batch.position[nodes]
    tiles = []
    for first in range(0, len(nodes), size):
        queries = slice(first, first + size)
        keys = np.flatnonzero(end[: first + size] > order[first])
        places = order[queries, None]
        allowed = (
            (order[keys] <= places) & (places < end[keys]) & visible[position[queries]][:, position[keys]]
        )
        mask = torch.where(torch.from_numpy(allowed), 0, torch.finfo(like.dtype).min).to(like)
        indices = torch.from_numpy(np.stack([keys, position[keys]])).to(like.device)
        tiles.append(Tile(queries, indices[0], indices[1], mask[None, None]))
    return tiles


@dataclass
class TiledAttention:
    """Stands where a block expects its mask, and does that block's attention."""

    tiles: list[Tile]
    eager: bool
    pattern_length: int = 0  # if set, the weights are kept in `pattern` [head, node, key position]
    pattern: Tensor | None = None

    def __call__(
        self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, **options: Any
    ) -> Tensor:
        attend = kernel(module, self.eager or self.pattern_length > 0)
        if self.pattern_length:
            self.pattern = query.new_zeros(*query.shape[1:3], self.pattern_length)
        outputs = []
        for tile in self.tiles:
            keys, mask = tile.keys.to(key.device), tile.mask.to(key.device)
            context = key.index_select(2, keys), value.index_select(2, keys)
            output, weights = attend(module, query[:, :, tile.queries], *context, mask, **options)
            outputs.append(output)
            if self.pattern is not None:
                # A query sees one key at each position; the others there have a weight of exactly 0.
                self.pattern[:, tile.queries].index_add_(2, tile.key_positions.to(key.device), weights[0])
        return torch.cat(outputs, dim=1)

"""The tree executor: the nodes that go through a block share one row, each seeing its ancestors."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from caseback.engine.climb import Climb, Taken
from caseback.engine.planner import Batch
from caseback.engine.tiles import Stack, TiledAttention, cut_tiles
from caseback.network import borrowing, hooks
from caseback.network.attention import PACKED, Visibility
from caseback.network.network import Network
from caseback.trials import Pattern, Site


class TreeClimb(Climb):
    """Runs a batch from `planner.plan`."""

    def __init__(self, network: Network, batch: Batch) -> None:
        super().__init__(network, batch)
        self.eager = network.eager
        self.arguments: list[hooks.Arguments] = []
        self.nodes = np.empty(0, dtype=int)  # those in the current block, and their tiles
        self.tiles: dict[tuple[Visibility, bool], list[Stack]] = {}

    def embed(self) -> Tensor:
        """[node, width]. The blocks' other arguments are made here too, once, for every node."""
        row = self.network.row
        borrowing.evaluate(self.network.module, PACKED)
        self.arguments = self.network.block_arguments(
            row(self.batch.token), position_ids=row(self.batch.position)
        )
        passed = [value for args, kwargs in self.arguments for value in (*args, *kwargs.values())]
        for visibility in {value for value in passed if isinstance(value, Visibility)}:
            visibility.prepare(int(self.batch.position.max()) + 1)
        return hooks.main_input(*self.arguments[0])[0].clone()

    def run_block(self, level: int, nodes: np.ndarray, states: Tensor) -> Tensor:
        """[one of nodes, width]"""
        if not np.array_equal(nodes, self.nodes):
            self.nodes, self.tiles = nodes, {}
        index = torch.from_numpy(nodes).to(states.device)
        rows = np.empty(len(states), dtype=int)
        rows[nodes] = np.arange(len(nodes))
        patterns = self.requests.get(Site("pattern", level), [])
        attention = TiledAttention([], self.eager, len(self.batch.watched) if patterns else None)

        def narrowed(value: Any) -> Any:
            """An argument that was made for every node, cut down to those in this block."""
            if isinstance(value, Visibility):
                attention.stacks = self._tiles_for(value, not (self.eager or patterns), states)
                return attention
            if isinstance(value, Tensor) and len(states) in value.shape:
                return value.index_select(value.shape.index(len(states)), index.to(value.device))
            return value

        args, kwargs = hooks.with_main_input(*self.arguments[level], states[None])
        self.tap_parts(level, rows)
        output = self.network.blocks[level](
            *_mapped(narrowed, args), **{name: _mapped(narrowed, value) for name, value in kwargs.items()}
        )
        for request in patterns:
            assert isinstance(request.read, Pattern) and attention.pattern is not None
            keys = self.batch.watched.searchsorted(request.trial.locate(request.read.keys))
            weights = attention.pattern[:, rows[request.nodes]][:, :, keys]
            self.taken.append(Taken(request.site, [request], weights))
        return hooks.main_output(output)[0]

    def _tiles_for(self, visibility: Visibility, fused: bool, like: Tensor) -> list[Stack]:
        if (visibility, fused) not in self.tiles:
            self.tiles[visibility, fused] = cut_tiles(self.batch, self.nodes, visibility, fused, like)
        return self.tiles[visibility, fused]


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    # A closure that called itself would be a cycle, and keep each batch until the next collection.
    return tuple(_mapped(change, part) for part in value) if isinstance(value, tuple) else change(value)

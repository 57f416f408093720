"""The tree executor: the nodes that go through a block share one row, each seeing its ancestors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from caseback.engine.climb import Climb, Passage
from caseback.engine.planner import Batch, ReadRequest
from caseback.engine.tiles import Stack, TiledAttention, cut_tiles
from caseback.engine.visits import Taken, Visit
from caseback.network import hooks
from caseback.network.attention import Visibility
from caseback.network.network import Network
from caseback.trials import Pattern, Site


class TreeClimb(Climb):
    """Runs a batch from `planner.plan`."""

    def __init__(self, network: Network, batch: Batch) -> None:
        super().__init__(network, batch)
        self.eager = network.eager
        self.arguments: list[hooks.Arguments] = []
        self.nodes = np.empty(0, dtype=int)  # those in the block that was planned last, and their tiles
        self.tiles: dict[tuple[Visibility, bool], list[Stack]] = {}

    def embed(self) -> Tensor:
        """[node, width]. The blocks' other arguments are made here too, once, for every node."""
        row = self.network.row
        self.network.evaluate(packed=True)
        self.arguments = self.network.block_arguments(
            row(self.batch.token), position_ids=row(self.batch.position)
        )
        for visibility in set().union(*map(_visibilities, self.arguments)):
            visibility.prepare(int(self.batch.position.max()) + 1)
        return hooks.main_input(*self.arguments[0])[0].clone()

    def passage(self, level: int, nodes: np.ndarray) -> Passage:
        """The nodes are the block's one row of tokens."""
        count, index = len(self.batch.token), self.indices.add(nodes)
        rows = np.empty(count, dtype=int)
        rows[nodes] = np.arange(len(nodes))
        patterns = [self._pattern(request, rows) for request in self.requests.get(Site("pattern", level), [])]
        fused = not (self.eager or patterns)
        tiles = {
            visibility: self._tiles_for(nodes, visibility, fused)
            for visibility in _visibilities(self.arguments[level])
        }

        def run(states: Tensor) -> Tensor:
            attention = TiledAttention([], self.eager, len(self.batch.watched) if patterns else None)

            def narrowed(value: object) -> object:
                """An argument that was made for every node, cut down to those in this block."""
                if isinstance(value, Visibility):
                    attention.stacks = tiles[value]
                    return attention
                if isinstance(value, Tensor) and count in value.shape:
                    return value.index_select(value.shape.index(count), index().to(value.device))
                return value

            args, kwargs = hooks.with_main_input(*self.arguments[level], states[None])
            named = {name: _mapped(narrowed, value) for name, value in kwargs.items()}
            output = self.network.blocks[level](*_mapped(narrowed, args), **named)
            for take in patterns:
                assert attention.pattern is not None
                take(attention.pattern)
            return hooks.main_output(output)[0]

        return Passage(rows, run)

    def _pattern(self, request: ReadRequest, rows: np.ndarray) -> Visit:
        assert isinstance(request.read, Pattern)
        queries = self.indices.add(rows[request.nodes])
        keys = self.indices.add(self.batch.watched.searchsorted(request.trial.locate(request.read.keys)))

        def take(pattern: Tensor) -> None:
            weights = pattern[:, queries().to(pattern.device)][:, :, keys().to(pattern.device)]
            self.taken.append(Taken(request.site, [request], weights))

        return take

    def _tiles_for(self, nodes: np.ndarray, visibility: Visibility, fused: bool) -> list[Stack]:
        if not np.array_equal(nodes, self.nodes):
            self.nodes, self.tiles = nodes, {}
        if (visibility, fused) not in self.tiles:
            stacks = cut_tiles(self.batch, nodes, visibility, fused, self.indices, self.network.device)
            self.tiles[visibility, fused] = stacks
        return self.tiles[visibility, fused]


def _visibilities(arguments: hooks.Arguments) -> set[Visibility]:
    args, kwargs = arguments
    return {value for value in (*args, *kwargs.values()) if isinstance(value, Visibility)}


def _mapped(change: Callable[[object], object], value: Any) -> Any:
    # A closure that called itself would be a cycle, and keep each batch until the next collection.
    return tuple(_mapped(change, part) for part in value) if isinstance(value, tuple) else change(value)

"""The batched executor: each sequence is a plain row, padded on the right, where no earlier token can see it.

It asks nothing of a block but that it be causal. That serves recurrent and hybrid blocks, and ALiBi. Blocks
below a trial's first edit or above its last read are still skipped, and so is a prefix that all rows have.
"""

import numpy as np
from torch import Tensor

from caseback.engine.climb import Climb, Passage
from caseback.engine.planner import Batch, ReadRequest
from caseback.engine.visits import Taken, Visit, in_turn
from caseback.network import hooks
from caseback.network.cached_prefix import CachedPrefix
from caseback.network.network import Network
from caseback.trials import Pattern, Site

USUAL_CHUNK = 64  # Linear attention pads each row to this many tokens, unless it is told a smaller size.


class BatchedClimb(Climb):
    """Runs a batch from `row_planner.plan_rows`, whose rows go on from `prefix` if it has one."""

    def __init__(self, network: Network, batch: Batch, prefix: CachedPrefix | None) -> None:
        super().__init__(network, batch)
        self.prefix = prefix
        self.grid = np.empty((0, 0), dtype=int)  # the rows for which the blocks' arguments were last made
        self.arguments: list[hooks.Arguments] = []

    def embed(self) -> Tensor:
        """[node, width]"""
        self.network.evaluate(weights=any(site.kind == "pattern" for site in self.requests))
        grid, places = self._laid_out(np.arange(len(self.batch.token)))
        self._make_arguments(grid, self.network.row(self.batch.token[grid])[0])
        return hooks.main_input(*self.arguments[0]).flatten(0, 1)[places]

    def passage(self, level: int, nodes: np.ndarray) -> Passage:
        """The block's tokens are those of a grid, row after row."""
        grid, places = self._laid_out(nodes)
        index, ids, node_places = map(self.indices.add, (grid, self.batch.token[grid], places[nodes]))
        site = Site("pattern", level)
        patterns = [self._pattern(request, places, grid.shape[1]) for request in self.requests.get(site, [])]

        def run(states: Tensor) -> Tensor:
            self._make_arguments(grid, ids())
            if patterns:
                self.network.tap(site, in_turn(patterns))
            args, kwargs = hooks.with_main_input(*self.arguments[level], states[index()])
            if self.prefix:
                args, kwargs = self.prefix.forked((args, kwargs), level, len(grid))
            output = hooks.main_output(self.network.blocks[level](*args, **kwargs))
            return output.flatten(0, 1)[node_places().to(output.device)]

        return Passage(places, run)

    def _laid_out(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The node at each [row, position], and each node's place in that. `nodes` come a row at a time."""
        positions = self.batch.position[nodes] - len(self.batch.prefix)
        firsts = np.flatnonzero(positions == 0)
        lengths = np.diff(firsts, append=len(nodes))
        # Padding repeats a row's last node, so that it is as finite as the rest.
        grid = nodes[firsts[:, None] + np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)]
        places = np.empty(len(self.batch.token), dtype=int)
        places[nodes] = np.repeat(np.arange(len(firsts)), lengths) * grid.shape[1] + positions
        return grid, places

    def _make_arguments(self, grid: np.ndarray, ids: Tensor) -> None:
        if np.array_equal(grid, self.grid):
            return
        inputs: dict[str, object] = {self.prefix.keyword: self.prefix.cache} if self.prefix else {}
        if self.network.takes_chunk_size and ids.shape[1] < USUAL_CHUNK:
            inputs["chunk_size"] = ids.shape[1]
        ids = ids.to(self.network.device)
        self.grid, self.arguments = grid, self.network.block_arguments(ids, len(self.batch.prefix), **inputs)

    def _pattern(self, request: ReadRequest, places: np.ndarray, width: int) -> Visit:
        assert isinstance(request.read, Pattern)
        wanted = np.array(request.trial.locate(request.read.keys), dtype=int)
        # A row ends at the last position that is needed. Keys past that are later than any query.
        arrays = np.divmod(places[request.nodes], width), np.minimum(wanted, width - 1), wanted < width
        sent = [self.indices.add(array) for array in arrays]

        def take(weights: Tensor) -> None:
            """From `weights` [row, head, query, key]."""
            (rows, queries), keys, present = (index().to(weights.device) for index in sent)
            pattern = weights[rows, :, queries].transpose(0, 1)[:, :, keys]
            self.taken.append(Taken(request.site, [request], pattern.masked_fill_(present == 0, 0)))

        return take

"""The batched executor: each sequence is a plain row, padded on the right, where no earlier token can see it.

It asks nothing of a block but that it be causal. That serves recurrent and hybrid blocks, and ALiBi. Blocks
below a trial's first edit or above its last read are still skipped, and so is a prefix that all rows have.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from caseback.engine.climb import Climb, Taken
from caseback.engine.planner import Batch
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
        self.grid = np.empty((0, 0), dtype=int)  # the node at each [row, position], and the blocks' arguments
        self.arguments: list[hooks.Arguments] = []

    def embed(self) -> Tensor:
        """[node, width]"""
        self.network.evaluate(weights=any(site.kind == "pattern" for site in self.requests))
        places = self._lay_out(np.arange(len(self.batch.token)))
        return hooks.main_input(*self.arguments[0]).flatten(0, 1)[places]

    def run_block(self, level: int, nodes: np.ndarray, states: Tensor) -> Tensor:
        """[one of nodes, width]"""
        places = self._lay_out(nodes)
        self.tap_parts(level, places)
        if (site := Site("pattern", level)) in self.requests:
            self.network.tap(site, partial(self._take_patterns, site, places))
        args, kwargs = hooks.with_main_input(*self.arguments[level], states[torch.from_numpy(self.grid)])
        if self.prefix:
            args, kwargs = self.prefix.forked((args, kwargs), level, len(self.grid))
        output = self.network.blocks[level](*args, **kwargs)
        return hooks.main_output(output).flatten(0, 1)[places[nodes]]

    def _lay_out(self, nodes: np.ndarray) -> np.ndarray:
        """Put `nodes`, which come a sequence at a time, in rows. Gives each node's place in the flat grid."""
        positions = self.batch.position[nodes] - len(self.batch.prefix)
        firsts = np.flatnonzero(positions == 0)
        lengths = np.diff(firsts, append=len(nodes))
        # Padding repeats a row's last node, so that it is as finite as the rest.
        grid = nodes[firsts[:, None] + np.minimum(np.arange(lengths.max()), lengths[:, None] - 1)]
        if not np.array_equal(grid, self.grid):
            ids = torch.from_numpy(self.batch.token[grid]).to(self.network.device, torch.long)
            self.grid, self.arguments = grid, self._block_arguments(ids)
        places = np.empty(len(self.batch.token), dtype=int)
        places[nodes] = np.repeat(np.arange(len(firsts)), lengths) * grid.shape[1] + positions
        return places

    def _block_arguments(self, ids: Tensor) -> list[hooks.Arguments]:
        inputs: dict[str, Any] = {self.prefix.keyword: self.prefix.cache} if self.prefix else {}
        if self.network.takes_chunk_size and ids.shape[1] < USUAL_CHUNK:
            inputs["chunk_size"] = ids.shape[1]
        return self.network.block_arguments(ids, len(self.batch.prefix), **inputs)

    def _take_patterns(self, site: Site, places: np.ndarray, weights: Tensor) -> None:
        """From `weights` [row, head, query, key]."""
        width = self.grid.shape[1]
        for request in self.requests[site]:
            assert isinstance(request.read, Pattern)
            rows, queries = np.divmod(places[request.nodes], width)
            keys = np.array(request.trial.locate(request.read.keys), dtype=int)
            # A row ends at the last position that is needed. Keys past that are later than any query.
            own = weights[rows, :, queries].transpose(0, 1)[:, :, np.minimum(keys, width - 1)]
            own[:, :, np.flatnonzero(keys >= width)] = 0
            self.taken.append(Taken(site, [request], own))

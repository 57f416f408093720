"""Runs a planned batch: all its nodes climb the stack as one row, joining and leaving on the way."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from caseback.engine.outputs import read_outputs
from caseback.engine.planner import NONE, Batch, Request, Step
from caseback.engine.reference import Progress
from caseback.engine.tiles import TiledAttention, Tiles, cut_tiles
from caseback.engine.values import edited, finite, lengths
from caseback.network import hooks
from caseback.network.attention import PACKED, Visibility
from caseback.network.network import Arguments, Network
from caseback.trials import Norm, Output, Patch, Pattern, Result, Site


def run_batch(network: Network, batch: Batch, progress: Progress) -> list[Result]:
    return _Climb(network, batch).results(progress)


class _Climb:
    def __init__(self, network: Network, batch: Batch) -> None:
        self.network, self.batch = network, batch
        self.eager = network.eager
        self.length = int(batch.position.max()) + 1
        self.answers: dict[int, np.ndarray] = {}  # by the id of a request
        self.requests: dict[Site, list[Request]] = defaultdict(list)
        self.outputs: list[Request] = []
        for request in (request for trial in batch.requests for request in trial):
            waiting = self.outputs if isinstance(request.read, Output) else self.requests[request.site.whole]
            waiting.append(request)
        # Reads stay on the device until the batch has climbed, since fetching one makes a GPU wait.
        self.taken: list[tuple[Site, list[Request], Tensor]] = []
        self.visible: dict[Visibility, np.ndarray] = {}
        self.nodes = np.empty(0, dtype=int)  # those in the current block, and their tiles
        self.tiles: dict[Visibility, list[Tiles]] = {}

    def results(self, progress: Progress) -> list[Result]:
        with hooks.evaluating(self.network.module, PACKED), hooks.standing_in(self.network.fused):
            states = self.climb()
        while self.taken:
            self.fetch(*self.taken.pop(0))
        progress(self.batch.work / self.network.depth)
        answers = read_outputs(self.network, states, self.outputs, progress)
        self.answers.update(zip(map(id, self.outputs), answers, strict=True))
        return [tuple(self.answers[id(request)] for request in trial) for trial in self.batch.requests]

    def climb(self) -> Tensor:
        """The state [node, width] in which each node stops."""
        batch, row = self.batch, self.network.row
        arguments = self.network.block_arguments(row(batch.token), row(batch.position))
        states = hooks.main_input(*arguments[0])[0].clone()
        rules = {v for args, kwargs in arguments for v in (*args, *kwargs.values()) if type(v) is Visibility}
        self.visible = {rule: rule.table(self.length) for rule in rules}
        every_node, top = np.arange(len(states)), batch.stop.max()
        for depth in range(top + 1):
            joining = np.flatnonzero((batch.start == depth) & (batch.twin != NONE))
            states[joining] = states[batch.twin[joining]]
            self.visit(Site("state", depth), every_node, states)
            if depth < top:
                self.run_block(depth, arguments[depth], states)
        return states

    def run_block(self, level: int, arguments: Arguments, states: Tensor) -> None:
        nodes = self.batch.running(level)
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
                attention.stacks = self.tiles_for(value, states)
                return attention
            if isinstance(value, Tensor) and len(states) in value.shape:
                return value.index_select(value.shape.index(len(states)), index.to(value.device))
            return value

        args, kwargs = hooks.with_main_input(*arguments, states[None])
        sites = [Site(kind, level) for kind in ("head", "attention", "mlp")]
        taps = {s: partial(self.visit, s, rows) for s in sites if s in self.batch.steps or s in self.requests}
        with self.network.tapped(taps):
            block = self.network.blocks[level].module
            output = block(
                *_mapped(narrowed, args), **{name: _mapped(narrowed, v) for name, v in kwargs.items()}
            )
        states.index_copy_(0, index, hooks.main_output(output)[0].to(states))
        for request in patterns:
            assert isinstance(request.read, Pattern) and attention.pattern is not None
            keys = self.batch.watched.searchsorted(request.trial.locate(request.read.keys))
            weights = attention.pattern[:, rows[request.nodes]][:, :, keys]
            self.taken.append((request.site, [request], weights))

    def tiles_for(self, visibility: Visibility, like: Tensor) -> list[Tiles]:
        if visibility not in self.tiles:
            self.tiles[visibility] = cut_tiles(self.batch, self.nodes, self.visible[visibility], like)
        return self.tiles[visibility]

    def visit(self, site: Site, rows: np.ndarray, values: Tensor) -> None:
        """Make the edits and take the reads at `site`, where node n has `values[rows[n]]`."""
        for _, group in groupby(self.batch.steps.get(site, ()), _mergeable):
            steps = list(group)
            if isinstance(steps[0].edit, Patch):
                self.patch(steps, rows, values)
                continue
            for step in steps:
                columns = self.network.columns(step.edit.site)
                place = rows[step.nodes], columns
                donated = None if NONE in step.donors else values[rows[step.donors], columns]
                values[place] = edited(step.edit, values[place], donated)
        alike: dict[tuple[Site, bool], list[Request]] = defaultdict(list)
        for request in self.requests.get(site, ()):
            alike[request.site, isinstance(request.read, Norm)].append(request)
        for (part, measured), requests in alike.items():
            read = rows[[node for request in requests for node in request.nodes]]
            index, wanted = torch.from_numpy(read).to(values.device), values[:, self.network.columns(part)]
            self.taken.append(
                (site, requests, (lengths(wanted) if measured else wanted).index_select(0, index))
            )

    def fetch(self, site: Site, requests: list[Request], values: Tensor) -> None:
        if site.kind == "pattern":
            self.answers[id(requests[0])] = finite(values, site)
            return
        parts = np.split(finite(values, site), np.cumsum([len(request.nodes) for request in requests]))
        for request, part in zip(requests, parts, strict=False):
            # A copy, so that keeping one result does not keep the whole batch.
            self.answers[id(request)] = part.copy()

    def patch(self, steps: list[Step], rows: np.ndarray, values: Tensor) -> None:
        """Make many patches in one copy, as sweeps have thousands."""
        columns = self.network.columns(steps[0].edit.site)
        by_head = values.view(len(values), -1, values[0, columns].numel())
        # Of two patches to one place, the later wins.
        copies = {
            (node, step.edit.site.head or 0): donor
            for step in steps
            for node, donor in zip(step.nodes, step.donors, strict=True)
        }
        nodes, heads = np.array(list(copies)).T
        by_head[rows[nodes], heads] = by_head[rows[list(copies.values())], heads]


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    # A closure that called itself would be a cycle, and keep each batch until the next collection.
    return tuple(_mapped(change, part) for part in value) if isinstance(value, tuple) else change(value)


def _mergeable(step: Step) -> tuple[bool, bool]:
    return isinstance(step.edit, Patch), step.edit.site.head is None

"""What the tree and batched executors share: a planned batch climbs the stack, one block at a time.

Nodes join at the depth where they start, and leave at the depth where they stop. The executors differ only
in how they lay out the nodes that go through a block.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from caseback.engine.outputs import read_outputs
from caseback.engine.planner import NONE, Batch, Request, Step
from caseback.engine.reference import Progress
from caseback.engine.values import edited, finite, lengths
from caseback.network import borrowing, sites
from caseback.network.network import Network
from caseback.trials import Norm, Output, Patch, Result, Site


class Taken(NamedTuple):
    """What was read at a site for some requests, one after another. It is still on the device."""

    site: Site
    requests: list[Request]
    values: Tensor


class Climb(ABC):
    """One batch on its way through the model."""

    def __init__(self, network: Network, batch: Batch) -> None:
        self.network, self.batch = network, batch
        self.requests: dict[Site, list[Request]] = defaultdict(list)
        self.outputs: list[Request] = []
        for request in (request for trial in batch.requests for request in trial):
            waiting = self.outputs if isinstance(request.read, Output) else self.requests[request.site.whole]
            waiting.append(request)
        # Reads stay on the device until the batch has climbed, since fetching one makes a GPU wait.
        self.taken: list[Taken] = []

    @abstractmethod
    def embed(self) -> Tensor:
        """Ready the model, and give each node's state [node, width] at depth 0."""

    @abstractmethod
    def run_block(self, level: int, nodes: np.ndarray, states: Tensor) -> Tensor:
        """What block `level` makes of these nodes' `states`: [one of nodes, width]. It calls `tap_parts`."""

    def results(self, progress: Progress) -> list[Result]:
        """Run the batch, and give each trial's reads."""
        states = self._climb()
        answers: dict[int, np.ndarray] = {}  # by the id of a request
        while self.taken:
            answers.update(_fetched(self.taken.pop(0)))
        progress(self.batch.work / self.network.depth)
        spoken = read_outputs(self.network, states, self.outputs, progress)
        answers.update(zip(map(id, self.outputs), spoken, strict=True))
        return [tuple(answers[id(request)] for request in trial) for trial in self.batch.requests]

    @borrowing.borrowing
    def _climb(self) -> Tensor:
        """The state [node, width] in which each node stops."""
        batch = self.batch
        self.network.fuse()
        states = self.embed()
        every_node, top = np.arange(len(states)), batch.stop.max()
        for depth in range(top + 1):
            joining = np.flatnonzero((batch.start == depth) & (batch.twin != NONE))
            states[joining] = states[batch.twin[joining]]
            self._visit(Site("state", depth), every_node, states)
            if depth < top:
                nodes = batch.running(depth)
                output = borrowing.restoring(self.run_block)(depth, nodes, states)
                states.index_copy_(0, torch.from_numpy(nodes).to(states.device), output.to(states))
        return states

    def tap_parts(self, level: int, rows: np.ndarray) -> None:
        """Visit each site in block `level` that is edited or read. Node n will be in row `rows[n]`."""
        for site in (Site(kind, level) for kind in sites.parts()):
            if site in self.batch.steps or site in self.requests:
                self.network.tap(site, partial(self._visit, site, rows))

    def _visit(self, site: Site, rows: np.ndarray, values: Tensor) -> None:
        """Make the edits and take the reads at `site`, where node n has `values[rows[n]]`."""
        for _, group in groupby(self.batch.steps.get(site, ()), _mergeable):
            steps = list(group)
            if _mergeable(steps[0])[0]:
                self._patch(steps, rows, values)
                continue
            for step in steps:
                part, cells = step.edit.site, self.network.cells
                place = cells(rows[step.nodes], part)
                donated = None if NONE in step.donors else values[cells(rows[step.donors], part)]
                values[place] = edited(step.edit, values[place], donated, step.ranks)
        alike: dict[tuple[Site, bool], list[Request]] = defaultdict(list)
        for request in self.requests.get(site, ()):
            alike[request.site, isinstance(request.read, Norm)].append(request)
        for (part, is_norm), requests in alike.items():
            read = rows[[node for request in requests for node in request.nodes]]
            index, wanted = torch.from_numpy(read).to(values.device), values[:, self.network.columns(part)]
            self.taken.append(
                Taken(site, requests, (lengths(wanted) if is_norm else wanted).index_select(0, index))
            )

    def _patch(self, steps: list[Step], rows: np.ndarray, values: Tensor) -> None:
        """Make many patches in one copy, as sweeps have thousands."""
        by_unit = values.view(len(values), -1, self.network.width(steps[0].edit.site))
        # Of two patches to one place, the later wins.
        copies = {
            (node, step.edit.site.head or 0): donor
            for step in steps
            for node, donor in zip(step.nodes, step.donors, strict=True)
        }
        nodes, units = np.array(list(copies)).T
        by_unit[rows[nodes], units] = by_unit[rows[list(copies.values())], units]


def _fetched(taken: Taken) -> dict[int, np.ndarray]:
    """Each request's answer, by its id."""
    values = finite(taken.values, taken.site)
    if len(taken.requests) == 1:
        return {id(taken.requests[0]): values}
    parts = np.split(values, np.cumsum([len(request.nodes) for request in taken.requests[:-1]]))
    # Copies, so that keeping one result does not keep the whole batch.
    return {id(request): part.copy() for request, part in zip(taken.requests, parts, strict=True)}


def _mergeable(step: Step) -> tuple[bool, bool]:
    """Neighbouring patches can be made together if all are of whole sites, or all of single units."""
    head = step.edit.site.head
    return isinstance(step.edit, Patch) and not isinstance(head, tuple), head is None

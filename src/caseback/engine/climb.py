"""What the tree and batched executors share: a planned batch climbs the stack, one block at a time.

Nodes join at the depth where they start, and leave at the depth where they stop. The executors differ only
in how they lay out the nodes that go through a block. Every step is planned before the first is taken, and
reads stay on the device until the last, so that the host never has to wait for a GPU in between.
"""

from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from torch import Tensor

from caseback.engine.indices import Indices
from caseback.engine.outputs import read_outputs
from caseback.engine.planner import NONE, Batch, ReadRequest
from caseback.engine.reference import Progress
from caseback.engine.values import finite
from caseback.engine.visits import Taken, Visit, Visits
from caseback.network import borrowing, sites
from caseback.network.network import Network
from caseback.trials import Output, Result, Site


class Passage(NamedTuple):
    """Some nodes' way through one block."""

    rows: np.ndarray  # [node]: where each of them will be among the block's tokens
    run: Callable[[Tensor], Tensor]  # from all the states [node, width] to the output [one of them, width]


class Climb(ABC):
    """One batch on its way through the model."""

    def __init__(self, network: Network, batch: Batch) -> None:
        self.network, self.batch = network, batch
        self.requests: dict[Site, list[ReadRequest]] = defaultdict(list)
        self.outputs: list[ReadRequest] = []
        for request in (request for trial in batch.requests for request in trial):
            waiting = self.outputs if isinstance(request.read, Output) else self.requests[request.site.whole]
            waiting.append(request)
        self.taken: list[Taken] = []
        self.indices = Indices()

    @abstractmethod
    def embed(self) -> Tensor:
        """Ready the model, and give each node's state [node, width] at depth 0."""

    @abstractmethod
    def passage(self, level: int, nodes: np.ndarray) -> Passage:
        """Plan how these nodes go through block `level`. Blocks are planned, and then run, in order."""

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
        self.network.fuse()
        states, top = self.embed(), self.batch.stop.max()
        every_node, stages = np.arange(len(states)), deque[Visit]()
        for depth in range(top + 1):
            stages += [self._joining(depth), self._visit(Site("state", depth), every_node)]
            if depth < top:
                stages.append(self._block(depth))
        self.indices.send(states.device)
        while stages:  # Each is let go once it is done, and its masks with it.
            stages.popleft()(states)
        return states

    def _joining(self, depth: int) -> Visit:
        nodes = np.flatnonzero((self.batch.start == depth) & (self.batch.twin != NONE))
        joining, twins = self.indices.add(nodes), self.indices.add(self.batch.twin[nodes])

        def join(states: Tensor) -> None:
            states.index_copy_(0, joining(), states.index_select(0, twins()))

        return join

    def _block(self, level: int) -> Visit:
        nodes = self.batch.running(level)
        index, passage = self.indices.add(nodes), self.passage(level, nodes)
        parts = (Site(kind, level) for kind in sites.parts())
        visited = (site for site in parts if site in self.batch.steps or site in self.requests)
        taps = {site: self._visit(site, passage.rows) for site in visited}

        def through(states: Tensor) -> None:
            for site, visit in taps.items():
                self.network.tap(site, visit)
            states.index_copy_(0, index(), passage.run(states).to(states))

        return borrowing.restoring(through)

    def _visit(self, site: Site, rows: np.ndarray) -> Visit:
        visits = Visits(self.network, self.indices, self.taken)
        return visits.planned(site, self.batch.steps.get(site, []), self.requests.get(site, []), rows)


def _fetched(taken: Taken) -> dict[int, np.ndarray]:
    """Each request's answer, by its id."""
    values = finite(taken.values, taken.site)
    if len(taken.requests) == 1:
        return {id(taken.requests[0]): values}
    parts = np.split(values, np.cumsum([len(request.nodes) for request in taken.requests[:-1]]))
    # Copies, so that keeping one result does not keep the whole batch.
    return {id(request): part.copy() for request, part in zip(taken.requests, parts, strict=True)}

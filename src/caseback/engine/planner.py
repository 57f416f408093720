"""Turns trials into the least work that answers them. It knows nothing of torch or of weights.

The unit of work is a *node*: one token in one context. Nodes form a tree, in which prompts share their
common prefix. A trial's edits fork it: from the first edited position on, the trial gets nodes of its own,
each of which starts as a copy of its unedited twin at the first edited depth. Every node stops at the
last depth that something needs from it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from caseback.trials import Activation, Edit, Logits, Norm, Patch, Pattern, Read, Site, Trial

NONE = -1
# A batch holds all that it reads, so this many states count as one of its tokens.
READS_PER_TOKEN = 32
READS_PER_VOCABULARY = 128
KEYS_PER_READ = 64  # A state has about this many numbers for each head.


class Step(NamedTuple):
    """An edit, the nodes that it changes, and the unedited nodes from which it takes values."""

    edit: Edit
    nodes: list[int]
    donors: list[int]


class Request(NamedTuple):
    """A read, and the nodes that answer it."""

    read: Read
    trial: Trial
    site: Site
    nodes: list[int]


@dataclass(frozen=True)
class Batch:
    """Arrays are indexed by node. Node n runs blocks `start[n]` to `stop[n] - 1`."""

    token: np.ndarray
    position: np.ndarray
    twin: np.ndarray
    start: np.ndarray
    stop: np.ndarray
    # In a depth-first walk, node n comes at `order[n]`, and its descendants before `order_end[n]`.
    order: np.ndarray
    order_end: np.ndarray
    steps: dict[Site, list[Step]]
    requests: list[list[Request]]  # by trial
    watched: np.ndarray  # the key positions of all patterns that are read, in order

    def running(self, block: int) -> np.ndarray:
        """The nodes that go through `block`, depth-first, so that neighbours share most of their context."""
        nodes = np.flatnonzero((self.start <= block) & (block < self.stop))
        return nodes[np.argsort(self.order[nodes])]

    @property
    def work(self) -> int:
        """How many times a token goes through a block."""
        return int(np.maximum(self.stop - self.start, 0).sum())


def plan(trials: Iterable[Trial], depth: int, batch_tokens: int) -> Iterator[Batch]:
    """Batches of consecutive trials, made lazily. The first trial is free, so a long prefix is shared too."""
    tree, limit = _Tree(depth), 0
    for trial in trials:
        tree.add(trial)
        limit = limit or len(tree.token) + batch_tokens
        if tree.load >= limit:
            yield tree.batch()
            tree, limit = _Tree(depth), 0
    if tree.requests:
        yield tree.batch()


@dataclass
class _Tree:
    depth: int
    token: list[int] = field(default_factory=list)
    position: list[int] = field(default_factory=list)
    parent: list[int] = field(default_factory=list)
    twin: list[int] = field(default_factory=list)
    start: list[int] = field(default_factory=list)
    stop: list[int] = field(default_factory=list)
    children: dict[tuple, int] = field(default_factory=dict)
    paths: dict[tuple[int, ...], list[int]] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    requests: list[list[Request]] = field(default_factory=list)
    watched: set[int] = field(default_factory=set)
    read: float = 0
    late: int = 0  # how many nodes start above the first block

    @property
    def load(self) -> int:
        """In tokens. A sweep's nodes join half way up on average, so twice as many fill the products."""
        return max(len(self.token) - self.late // 2, int(self.read) // READS_PER_TOKEN)

    def add(self, trial: Trial) -> None:
        plain = self.path(trial.ids)
        edited, start = self.fork(trial, plain) if trial.edits else (plain, 0)
        requests = []
        for read in trial.reads:
            site = read.site if isinstance(read, Activation | Pattern) else Site("state", self.depth)
            path = edited if site.level >= start else plain
            nodes = [path[position] for position in trial.locate(read.positions)]
            self.need(nodes, site.reach)
            keys = trial.locate(read.keys) if isinstance(read, Pattern) else []
            self.watched.update(keys)
            self.read += max(len(nodes) * _size(read, keys), 1)
            requests.append(Request(read, trial, site, nodes))
        self.requests.append(requests)

    def path(self, ids: tuple[int, ...]) -> list[int]:
        """The unedited nodes of a sequence."""
        if ids not in self.paths:
            nodes = self.paths[ids] = []
            for token in ids:
                nodes.append(self.child(nodes, token))
        return self.paths[ids]

    def child(self, path: list[int], token: int, fork: tuple = (), twin: int = NONE, start: int = 0) -> int:
        parent = path[-1] if path else NONE
        node = self.children.setdefault((parent, token, fork), len(self.token))
        if node == len(self.token):
            self.token.append(token)
            self.position.append(len(path))
            self.parent.append(parent)
            self.twin.append(twin)
            self.start.append(start)
            self.stop.append(NONE)
            self.late += start > 0
        return node

    def fork(self, trial: Trial, plain: list[int]) -> tuple[list[int], int]:
        """The trial's nodes under its edits, and the depth from which they differ from `plain`."""
        targets = [self.targets(trial, edit) for edit in trial.edits]
        # A patch from the same context changes nothing by itself, though it may undo an earlier edit.
        changes = [
            (position, edit.site.level)
            for edit, donors in zip(trial.edits, targets, strict=True)
            for position, donor in donors.items()
            if not (isinstance(edit, Patch) and donor == plain[position])
        ]
        if not changes:
            return plain, 0
        first, start = map(min, zip(*changes, strict=True))
        # Equal edits on equal prompts share nodes. `requests` keeps the trial alive, so no id is reused.
        fork = (id(trial.edits), plain[len(trial.prompt.ids) - 1], id(trial.prompt.spans or None), start)
        path, known = plain[:first], len(self.token)
        self.follow_donors(path, trial, targets, start)
        for twin in plain[len(path) :]:
            path.append(self.child(path, self.token[twin], fork, twin, start))
        for edit, donors in zip(trial.edits, targets, strict=True):
            fresh = [position for position in donors if path[position] >= known]
            if fresh and edit.site.level >= start:
                self.steps.append(Step(edit, [path[p] for p in fresh], [donors[p] for p in fresh]))
        return path, start

    def follow_donors(self, path: list[int], trial: Trial, targets: list[dict[int, int]], start: int) -> None:
        """A token that takes its donor's whole state, in its donor's context, is that donor from then on."""
        while True:
            here = [(e, d[len(path)]) for e, d in zip(trial.edits, targets, strict=True) if len(path) in d]
            if len(here) != 1:
                return
            ((edit, donor),) = here
            whole = isinstance(edit, Patch) and edit.site == Site("state", start)
            if not whole or self.parent[donor] != (path[-1] if path else NONE):
                return
            path.append(donor)

    def targets(self, trial: Trial, edit: Edit) -> dict[int, int]:
        """Each position that `edit` changes, with the node that donates to it."""
        positions = trial.locate(edit.positions)
        if (donor := trial.donor(edit)) is None:
            return dict.fromkeys(positions, NONE)
        source = self.path(donor[0])
        return {position: source[taken] for position, taken in zip(positions, donor[1], strict=True)}

    def need(self, nodes: Iterable[int], depth: int) -> None:
        stop = self.stop
        for node in nodes:
            if node != NONE and stop[node] < depth:
                stop[node] = depth

    def spread_needs(self) -> None:
        """A node needs its context as far as it runs, and its twin as far as it starts."""
        for node in reversed(range(len(self.token))):
            if self.stop[node] >= self.start[node]:
                self.need([self.parent[node]], self.stop[node])
                self.need([self.twin[node]], self.start[node])

    def batch(self) -> Batch:
        self.spread_needs()
        steps = defaultdict(list)
        for step in self.steps:
            site = step.edit.site
            felt = [i for i, node in enumerate(step.nodes) if self.stop[node] >= site.reach]
            if felt:
                donors = [step.donors[i] for i in felt]
                self.need(donors, site.reach)
                steps[site.whole].append(Step(step.edit, [step.nodes[i] for i in felt], donors))
        self.spread_needs()
        columns = (self.token, self.position, self.twin, self.start, self.stop, *_walk(self.parent))
        token, position, twin, start, stop, order, order_end = map(np.array, columns)
        watched = np.array(sorted(self.watched), dtype=int)
        return Batch(
            token, position, twin, start, stop, order, order_end, dict(steps), self.requests, watched
        )


def _size(read: Read, keys: list[int]) -> float:
    """About how many states a read holds at each position."""
    if isinstance(read, Logits) and read.tokens is None:
        return READS_PER_VOCABULARY
    if isinstance(read, Pattern):
        return len(keys) / KEYS_PER_READ
    return 0 if isinstance(read, Norm) else 1


def _walk(parents: list[int]) -> tuple[list[int], list[int]]:
    """Each node's place in a depth-first walk, and the place after its last descendant."""
    sizes = [1] * (len(parents) + 1)  # the spare slot is the root's, which NONE indexes
    for node in reversed(range(len(parents))):
        sizes[parents[node]] += sizes[node]
    order, free = [], [0] * (len(parents) + 1)
    for node, parent in enumerate(parents):
        order.append(free[parent])
        free[parent] += sizes[node]
        free[node] = order[node] + 1
    return order, [place + size for place, size in zip(order, sizes, strict=False)]

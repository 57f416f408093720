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
MOST_GROWTH = 4
# A batch holds all that it reads, so this many states count as one of its tokens.
READS_PER_TOKEN = 32
READS_PER_VOCABULARY = 128
KEYS_PER_READ = 64  # A state has about this many numbers for each head.


class Step(NamedTuple):
    """An edit, the nodes that it changes, and the unedited nodes from which it takes values."""

    edit: Edit
    nodes: list[int]
    donors: list[int]
    ranks: list[int]  # which of the edit's positions each node is at: 0 for its first, and so on


class Touch(NamedTuple):
    """An edit at one of its positions."""

    edit: Edit
    rank: int
    donor: int


class _Twig(NamedTuple):
    """All that an edited node's values depend on. Trials that agree in this share the node."""

    parent: int
    twin: int
    start: int
    touches: tuple[Touch, ...]


class ReadRequest(NamedTuple):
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
    requests: list[list[ReadRequest]]  # by trial
    watched: np.ndarray  # the key positions of all patterns that are read, in order
    prefix: tuple[int, ...]  # the tokens with which every sequence begins, where these have no nodes

    def running(self, block: int) -> np.ndarray:
        """The nodes that go through `block`, depth-first, so that neighbours share most of their context."""
        nodes = np.flatnonzero((self.start <= block) & (block < self.stop))
        return nodes[np.argsort(self.order[nodes])]

    @property
    def trials(self) -> list[Trial]:
        """Those that the batch answers, in order."""
        return [requests[0].trial for requests in self.requests]

    @property
    def work(self) -> int:
        """How many times a token goes through a block."""
        return int(np.maximum(self.stop - self.start, 0).sum())


def plan(trials: Iterable[Trial], depth: int, batch_tokens: int) -> Iterator[Batch]:
    """Batches of consecutive trials, made lazily.

    The first trial is free, so that a long prefix is shared too. Every batch runs that prefix again, so after
    a long first trial a batch takes as much more, up to `MOST_GROWTH` times its usual size.
    """
    tree, limit = Tree(depth), 0
    for trial in trials:
        tree.add(trial)
        if not limit:
            first = len(tree.token)
            limit = first + min(max(first, batch_tokens), MOST_GROWTH * batch_tokens)
        if tree.load >= limit or not batch_tokens:
            batch, tree, limit = tree.batch(), Tree(depth), 0
            yield batch
    if tree.requests:
        yield tree.batch()


@dataclass
class Tree:
    """The nodes of the trials that have been added. The tokens of `prefix` get none."""

    depth: int
    prefix: tuple[int, ...] = ()
    token: list[int] = field(default_factory=list)
    position: list[int] = field(default_factory=list)
    parent: list[int] = field(default_factory=list)
    twin: list[int] = field(default_factory=list)
    start: list[int] = field(default_factory=list)
    stop: list[int] = field(default_factory=list)
    known: dict[tuple, int] = field(default_factory=dict)  # nodes, by parent and token, or by twig
    paths: dict[tuple[int, ...], list[int]] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    requests: list[list[ReadRequest]] = field(default_factory=list)
    watched: set[int] = field(default_factory=set)
    read: float = 0
    late: int = 0  # how many nodes start above the first block

    @property
    def load(self) -> int:
        """In tokens. A sweep's nodes join half way up on average, so twice as many fill the products."""
        return max(len(self.token) - self.late // 2, int(self.read) // READS_PER_TOKEN)

    def add(self, trial: Trial) -> None:
        """Give `trial` its nodes, steps and requests."""
        plain = self.path(trial.ids)
        edited, start = self.fork(trial, plain) if trial.edits else (plain, 0)
        requests = []
        for read in trial.reads:
            site = read.site if isinstance(read, Activation | Pattern) else Site("state", self.depth)
            path = edited if site.level >= start else plain
            nodes = [path[position] for position in trial.locate(read.positions)]
            self.need(nodes or plain[:1], site.reach)  # Even an empty read takes its shape from its site.
            if isinstance(read, Pattern):
                self.watched.update(trial.locate(read.keys))
            self.read += read_size(trial, read, len(nodes))
            requests.append(ReadRequest(read, trial, site, nodes))
        self.requests.append(requests)

    def path(self, ids: tuple[int, ...]) -> list[int]:
        """The unedited nodes of a sequence."""
        if ids not in self.paths:
            nodes = self.paths[ids] = [NONE] * len(self.prefix)
            for token in ids[len(nodes) :]:
                nodes.append(self.node((_last(nodes), token), nodes, token))
        return self.paths[ids]

    def node(self, key: tuple, path: list[int], token: int, twin: int = NONE, start: int = 0) -> int:
        """The node known by `key`, which is made at the end of `path` if it is new."""
        node = self.known.setdefault(key, len(self.token))
        if node == len(self.token):
            self.token.append(token)
            self.position.append(len(path))
            self.parent.append(_last(path))
            self.twin.append(twin)
            self.start.append(start)
            self.stop.append(NONE)
            self.late += start > 0
        return node

    def fork(self, trial: Trial, plain: list[int]) -> tuple[list[int], int]:
        """The trial's nodes under its edits, and the depth from which they differ from `plain`."""
        touches = self.touches(trial)
        # A patch from the same context changes nothing by itself, though it may undo an earlier edit.
        changes = {
            (position, touch.edit.site.level)
            for position, here in touches.items()
            for touch in here
            if not (isinstance(touch.edit, Patch) and touch.donor == plain[position])
        }
        if not changes:
            return plain, 0
        first = min(position for position, _ in changes)
        start = min(level for _, level in changes)
        path, first_new = self.shared(plain[:first], touches, start), len(self.token)
        steps = {edit: Step(edit, [], [], []) for edit in trial.edits}
        for twin in plain[len(path) :]:
            here = tuple(touches.get(len(path), ()))
            path.append(
                node := self.node(_Twig(_last(path), twin, start, here), path, self.token[twin], twin, start)
            )
            for touch in dict.fromkeys(here) if node >= first_new else ():
                steps[touch.edit].nodes.append(node)
                steps[touch.edit].donors.append(touch.donor)
                steps[touch.edit].ranks.append(touch.rank)
        self.steps += [steps[edit] for edit in trial.edits if edit.site.level >= start]
        return path, start

    def shared(self, prefix: list[int], touches: dict[int, list[Touch]], start: int) -> list[int]:
        """The unedited nodes with which an edited trial begins: its `prefix`, and perhaps its donors.

        A token that takes its donor's whole state, in its donor's context, is that donor from then on.
        """
        while len(here := touches.get(len(prefix), [])) == 1:
            edit, donor = here[0].edit, here[0].donor
            is_whole = isinstance(edit, Patch) and edit.site == Site("state", start)
            if not is_whole or self.parent[donor] != _last(prefix):
                break
            prefix.append(donor)
        return prefix

    def touches(self, trial: Trial) -> dict[int, list[Touch]]:
        """The edits at each position, in order."""
        touches = defaultdict(list)
        for edit in trial.edits:
            positions, donor = trial.locate(edit.positions), trial.donor(edit)
            source = self.path(donor.ids) if donor else []
            # A position that is named twice is edited once, as the later naming has it.
            for position, rank in {position: rank for rank, position in enumerate(positions)}.items():
                touches[position].append(Touch(edit, rank, source[donor.positions[rank]] if donor else NONE))
        return touches

    def need(self, nodes: Iterable[int], depth: int) -> None:
        """Make `nodes` run as far as `depth`, at least."""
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
        """The tree as arrays, without the steps that no read would feel."""
        self.spread_needs()
        steps = defaultdict(list)
        for step in self.steps:
            site = step.edit.site
            felt = [i for i, node in enumerate(step.nodes) if self.stop[node] >= site.reach]
            if felt:
                nodes, donors, ranks = (
                    [column[i] for i in felt] for column in (step.nodes, step.donors, step.ranks)
                )
                self.need(donors, site.reach)
                steps[site.whole].append(Step(step.edit, nodes, donors, ranks))
        self.spread_needs()
        order, order_end = _walk(self.parent)
        return Batch(
            token=np.array(self.token),
            position=np.array(self.position),
            twin=np.array(self.twin),
            start=np.array(self.start),
            stop=np.array(self.stop),
            order=np.array(order),
            order_end=np.array(order_end),
            steps=dict(steps),
            requests=self.requests,
            watched=np.array(sorted(self.watched), dtype=int),
            prefix=self.prefix,
        )


def _last(path: list[int]) -> int:
    return path[-1] if path else NONE


def read_size(trial: Trial, read: Read, positions: int) -> float:
    """About how many states a read holds, at so many `positions`."""
    each: float = 0 if isinstance(read, Norm) else 1
    if isinstance(read, Logits) and read.tokens is None:
        each = READS_PER_VOCABULARY
    elif isinstance(read, Pattern):
        each = len(trial.locate(read.keys)) / KEYS_PER_READ
    return max(positions * each, 1)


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

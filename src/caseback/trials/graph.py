"""A model's edges, under the names of the MIB benchmark. An edge joins a sender to a later receiver."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from caseback.errors import CasebackError
from caseback.records import Record

LETTERS = ("q", "k", "v")
_NODE = re.compile(r"a([0-9]{1,6})(?:\.h([0-9]{1,6})(?:<([qkv])>)?)?|m([0-9]{1,6})")


class Node(NamedTuple):
    """A sender or a receiver. Attention with no `head` is a whole block's; a `letter` is one head's input."""

    kind: Literal["input", "attention", "mlp", "logits"]
    block: int | None = None
    head: int | None = None
    letter: str | None = None

    @property
    def name(self) -> str:
        """Such as "input", "a9.h9", "a9.h9<q>", "a9", "m0" or "logits"."""
        if self.block is None:
            return self.kind
        head = "" if self.head is None else f".h{self.head}"
        return f"{self.kind[0]}{self.block}{head}" + (f"<{self.letter}>" if self.letter else "")

    @property
    def part(self) -> "Node":
        """The head to which a query, key or value belongs. Any other node is its own part."""
        return self._replace(letter=None)


INPUT, LOGITS = Node("input"), Node("logits")


class Block(Record):
    """How finely one block divides. Where it cannot divide by head, its whole attention is one node."""

    heads: int
    heads_write: bool  # whether each head's write adds to the stream by itself
    heads_read: bool  # whether each head's query, key and value can have an input of its own
    parallel: bool  # whether the MLP reads the block's input, and so not its attention

    def senders(self, level: int) -> list[Node]:
        """The attention's, then the MLP."""
        heads = range(self.heads) if self.heads_write else [None]
        return [*(Node("attention", level, head) for head in heads), Node("mlp", level)]

    def receivers(self, level: int) -> list[Node]:
        """Every head's query, then the keys and the values, and then the MLP."""
        inputs = [Node("attention", level, head, letter) for letter in LETTERS for head in range(self.heads)]
        return [*(inputs if self.heads_read else [Node("attention", level)]), Node("mlp", level)]


class Graph(Record):
    """All of a model's edges. Arrays [edge] go receiver by receiver, and within one sender by sender."""

    blocks: tuple[Block, ...]
    width: int
    bypassed: bool = False  # whether some block also hands values, such as its keys, straight to a later one

    def __eq__(self, other: object) -> bool:
        # pydantic would also compare the cached arrays.
        return isinstance(other, Graph) and self.model_dump() == other.model_dump()

    def __hash__(self) -> int:
        return hash((self.blocks, self.width))

    @cached_property
    def senders(self) -> list[Node]:
        """In the order in which they write."""
        return [INPUT, *(node for level, block in enumerate(self.blocks) for node in block.senders(level))]

    @cached_property
    def receivers(self) -> list[Node]:
        """In the order in which they read."""
        return [*(node for level, block in enumerate(self.blocks) for node in block.receivers(level)), LOGITS]

    @cached_property
    def heard(self) -> np.ndarray:
        """[receiver]: how many senders have written before it reads. It has an edge from each of those."""
        counts, written = [], 1
        for level, block in enumerate(self.blocks):
            after = written + len(block.senders(level))
            counts += [written] * (len(block.receivers(level)) - 1)
            counts.append(written if block.parallel else after - 1)
            written = after
        return np.array([*counts, written])

    @cached_property
    def first_edge(self) -> np.ndarray:
        """[receiver + 1]: where each receiver's edges begin, and then the number of edges."""
        return np.concatenate([[0], np.cumsum(self.heard)])

    @cached_property
    def receiver_of(self) -> np.ndarray:
        """[edge]: indices into `receivers`."""
        return np.repeat(np.arange(len(self.heard)), self.heard)

    @cached_property
    def sender_of(self) -> np.ndarray:
        """[edge]: indices into `senders`."""
        return np.arange(self.first_edge[-1]) - self.first_edge[self.receiver_of]

    @cached_property
    def names(self) -> list[str]:
        """[edge]: such as "input->m0", "a8.h6->a9.h9<q>" and "a9.h9->logits"."""
        starts = [f"{sender.name}->" for sender in self.senders]
        ends = [receiver.name for receiver in self.receivers]
        return [start + end for end, count in zip(ends, self.heard, strict=True) for start in starts[:count]]

    def mask(self, names: Iterable[str]) -> np.ndarray:
        """[edge]: True at these edges. One that this model lacks is refused."""
        senders = {node: index for index, node in enumerate(self.senders)}
        receivers = {node: index for index, node in enumerate(self.receivers)}
        mask = np.zeros(self.first_edge[-1], dtype=bool)
        for name in names:
            sender, receiver = parse_edge(name)
            for node, known, role in ((sender, senders, "sender"), (receiver, receivers, "receiver")):
                if node not in known:
                    last = next(other for other in reversed(known) if other.kind == "attention")
                    raise CasebackError(
                        f"This model has no edge {name!r}: {node.name} is not a {role}. It has "
                        f"{len(self.blocks)} blocks, counted from 0, with {role}s such as {last.name}."
                    )
            if senders[sender] >= self.heard[receivers[receiver]]:
                raise CasebackError(
                    f"This model has no edge {name!r}: {receiver.name} reads before {sender.name} writes. "
                    "Name an earlier sender."
                )
            mask[self.first_edge[receivers[receiver]] + senders[sender]] = True
        return mask

    def connected(self, mask: np.ndarray) -> np.ndarray:
        """[edge]: those of `mask` on a path from the input to the logits. The rest carry no difference."""
        if self.bypassed:  # Any edge may lie on a path that is not all edges.
            return mask.copy()
        senders, receivers = self.sender_of[mask], self.receiver_of[mask]
        kept = np.ones(len(senders), dtype=bool)
        while True:
            reading, writing = np.zeros(len(self.receivers), bool), np.zeros(len(self.senders), bool)
            reading[receivers[kept]], writing[senders[kept]] = True, True
            fed, used = reading @ self._feeds, self._feeds @ writing
            fed[0] = used[-1] = True
            if (on_path := kept & fed[senders] & used[receivers]).sum() == kept.sum():
                break
            kept = on_path
        connected = np.zeros_like(mask)
        connected[np.flatnonzero(mask)[kept]] = True
        return connected

    @cached_property
    def _feeds(self) -> np.ndarray:
        """[receiver, sender]: whether the sender's output is made from that input."""
        feeds = np.zeros((len(self.receivers), len(self.senders)), dtype=bool)
        senders = {node: index for index, node in enumerate(self.senders)}
        for row, node in zip(feeds, self.receivers, strict=True):
            if node.part in senders:
                row[senders[node.part]] = True
            else:  # One side of this attention is whole, and the other is divided by head.
                row[:] = [(sender.kind, sender.block) == (node.kind, node.block) for sender in self.senders]
        return feeds


def parse_edge(name: str) -> tuple[Node, Node]:
    """The sender and the receiver of an edge's name, whether or not any model has it."""
    ends = [_parse_node(end.strip()) for end in name.split("->")] if isinstance(name, str) else []
    if len(ends) == 2 and (sender := ends[0]) and (receiver := ends[1]):
        names_an_input = receiver.head is None or receiver.letter is not None
        if sender != LOGITS and sender.letter is None and receiver != INPUT and names_an_input:
            return sender, receiver
    raise CasebackError(
        f"{name!r:.60} does not name an edge. Write one as 'input->m0', 'a8.h6->a9.h9<q>' or 'a9.h9->logits'."
    )


def _parse_node(name: str) -> Node | None:
    if not (match := _NODE.fullmatch(name)):
        return {"input": INPUT, "logits": LOGITS}.get(name)
    block, head, letter, mlp = match.groups()
    if mlp is not None:
        return Node("mlp", int(mlp))
    return Node("attention", int(block), None if head is None else int(head), letter)

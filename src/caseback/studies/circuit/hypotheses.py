"""The heads or edges that a user's plan puts forward as a circuit, and the refusal of wrong names."""

from collections import Counter
from collections.abc import Mapping
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from caseback.errors import CasebackError
from caseback.inputs.checking import Table, nearest
from caseback.store.setup import Shape
from caseback.studies.heads import Head
from caseback.trials.graph import Node, parse_edge

MOST_NAMED = 100_000  # heads or edges, in one hypothesis
Names = Annotated[list[str], Field(max_length=MOST_NAMED)]


class Hypothesis(Table):
    """The `task` that it explains, and either `heads`, as in "9.9", or `edges`, as in "a9.h9->logits"."""

    task: str
    heads: Names = []
    edges: Names = []

    @model_validator(mode="after")
    def _names_heads_or_edges(self) -> Self:
        if bool(self.heads) == bool(self.edges):
            raise ValueError("Give it either some `heads` or some `edges`, and not both")
        try:
            parsed = [*map(Head.named, self.heads), *map(_forward_edge, self.edges)]
        except CasebackError as refusal:
            raise ValueError(str(refusal)) from refusal
        counts = Counter(parsed)
        for name, parts_named in zip(self.heads or self.edges, parsed, strict=True):
            if counts[parts_named] > 1:
                raise ValueError(f"{name!r} is there twice. Keep one")
        return self

    @property
    def nodes(self) -> list[Node]:
        """The named heads, or both ends of each named edge."""
        heads = [Node("attention", *Head.named(name)) for name in self.heads]
        return heads + [node for name in self.edges for node in parse_edge(name)]


def hypotheses(stimuli: Mapping[str, Any]) -> dict[str, Hypothesis]:
    """Those of a plan's `stimuli`, by name."""
    return {name: Hypothesis.model_validate(written) for name, written in stimuli["hypotheses"].items()}


def refuse_unknown_tasks(stimuli: Mapping[str, Any]) -> None:
    """Each hypothesis must be about a task of the plan, and its claims must not be mistaken for a task's."""
    tasks = stimuli["tasks"]
    for name, hypothesis in hypotheses(stimuli).items():
        if name in tasks:
            raise CasebackError(f"circuit.hypotheses.{name}: A task has that name. Give it another.")
        if hypothesis.task not in tasks:
            remedy = nearest(hypothesis.task, tasks)
            raise CasebackError(
                f"circuit.hypotheses.{name}.task: There is no task {hypothesis.task!r}. {remedy}"
            )


def refuse_absent_nodes(stimuli: Mapping[str, Any], shape: Shape) -> None:
    """No hypothesis may name a block or a head beyond the model's last."""
    for name, hypothesis in hypotheses(stimuli).items():
        for node in hypothesis.nodes:
            if (node.block or 0) >= shape.blocks or (node.head is not None and node.head >= shape.heads):
                raise CasebackError(
                    f"circuit.hypotheses.{name}: This model has no {node.part.name}. Its blocks are numbered "
                    f"0 to {shape.blocks - 1}, and its heads 0 to {shape.heads - 1}."
                )


def _forward_edge(name: str) -> tuple[Node, Node]:
    """An edge that some model could have: its sender writes before its receiver reads."""
    sender, receiver = parse_edge(name)
    if sender.block is not None and receiver.block is not None:
        writes, reads = ((node.block, node.kind == "mlp") for node in (sender, receiver))
        if writes >= reads:
            raise CasebackError(f"{name!r} runs backwards, or within one layer. Name an earlier sender.")
    return sender, receiver

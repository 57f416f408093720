"""The settings and stimuli of the study, for capture and analysis."""

from typing import Annotated

from pydantic import BaseModel, Field

from caseback.inputs.checking import Table
from caseback.store.setup import Setup
from caseback.studies.entries import Texts
from caseback.studies.heads import Head

PARTS = ("state", "attention", "mlp")  # mapped by block and span
KINDS = ("head", "query", "key", "value", "neuron")  # mapped by block and unit


class Settings(Table):
    """The `[settings]` of plan.toml, which explains each."""

    pairs: int
    mapped: int
    steps: int
    confirmed: int
    draws: int
    control_pairs: int
    head_share: float
    neuron_share: float


class HeadSet(Table):
    """Heads, such as "9.6", that a user expects to carry a task."""

    task: str
    heads: Annotated[Texts, Field(min_length=1)]

    @property
    def members(self) -> list[Head]:
        """Each head once."""
        return list(dict.fromkeys(map(Head.named, self.heads)))


class _Stimuli(BaseModel):
    head_sets: dict[str, HeadSet]


def head_sets(setup: Setup) -> dict[str, HeadSet]:
    """The plan's own sets of heads, by name."""
    return setup.stimuli_as(_Stimuli).head_sets


def set_size(share: float, total: int) -> int:
    """How many of `total` units are patched together."""
    return max(1, round(share * total))

"""What a study is given: its part of the plan, the captures so far, and the shape of the model."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import xarray as xr
from pydantic import BaseModel

from caseback.claims.plan import Claim, Role, StudyPlan
from caseback.inputs.text import DEFAULT_TEXT, text_digest
from caseback.store.parts import Parts

if TYPE_CHECKING:
    from caseback.model.model import Model

Schema = TypeVar("Schema", bound=BaseModel)


def reads_users_text(plan: StudyPlan) -> bool:
    """Whether the study reads an ordinary text other than the built-in one. Such a text may be private."""
    return plan.text is not None and plan.text != _built_in_digest()


@cache
def _built_in_digest() -> str:
    return text_digest(DEFAULT_TEXT)


@dataclass(frozen=True)
class Setup:
    """What a study is given. `captures` holds those of the studies it needs and, in analysis, its own.

    A twin's capture is missing there if the twin failed.
    """

    plan: StudyPlan
    captures: Mapping[str, xr.Dataset] = field(default_factory=dict)
    text: Path = DEFAULT_TEXT
    parts: Parts = field(default_factory=Parts)  # A capture does its work through these, to be resumable.
    role: Role = "model"  # of the model that is being captured
    models: Mapping[Role, "Model"] = field(default_factory=dict)  # those that the study holds `beside` it

    @property
    def settings(self) -> dict[str, Any]:
        """The plan's `[settings]`, which are the `[quick]` ones in a quick run."""
        return self.plan.settings

    @property
    def stimuli(self) -> dict[str, Any]:
        """The tables of stimuli.toml, with any changes that the user's plan makes."""
        return self.plan.stimuli

    @property
    def claims(self) -> dict[str, Claim]:
        """The study's claims, by name. A capture must not read them."""
        return self.plan.claims

    def settings_as(self, schema: type[Schema]) -> Schema:
        """The settings as the study's own type."""
        return schema.model_validate(self.settings)

    def stimuli_as(self, schema: type[Schema]) -> Schema:
        """The stimuli as the study's own type."""
        return schema.model_validate(self.stimuli)

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream for each purpose, so that adding a draw in one place moves no other."""
        return np.random.default_rng([self.plan.seed, zlib.crc32(purpose.encode())])


@dataclass(frozen=True)
class Shape:
    """What a study needs to know of a model to estimate its own cost."""

    blocks: int
    heads: int
    unembedding: float  # the cost of unembedding one state, in tokens through the whole stack
    guessed: bool = False  # whether these sizes only stand in for those of a model that is not loaded yet
    width: int = 0  # of a state. Only `memory_needed` is told it.


@dataclass(frozen=True)
class Memory:
    """The bytes that a study takes beside the weights and one batch of trials."""

    on_device: float = 0  # while it is captured, wherever the model is
    on_host: float = 0  # meanwhile, in main memory
    captured: float = 0  # the size of each of its captures, which the page then holds


@dataclass(frozen=True)
class Slowdown:
    """How many times the fast engine's work a study takes on each engine that skips less.

    The built-in studies' figures count the tokens that a quick run plans for 12 blocks and gpt2's tokenizer.
    """

    batched: float
    reference: float

"""What a study is: a package of a plan, stimuli, three modules and its words. See docs/writing-a-study.md."""

import tomllib
import zlib
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim, StudyPlan
from caseback.inputs.text import DEFAULT_TEXT


@dataclass(frozen=True)
class Setup:
    """What a study is given. `captures` holds those of the studies it needs and, in analysis, its own."""

    plan: StudyPlan
    captures: Mapping[str, xr.Dataset] = field(default_factory=dict)
    text: Path = DEFAULT_TEXT

    @property
    def settings(self) -> dict[str, Any]:
        return self.plan.settings

    @property
    def stimuli(self) -> dict[str, Any]:
        return self.plan.stimuli

    @property
    def claims(self) -> dict[str, Claim]:
        return self.plan.claims

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream for each purpose, so that adding a draw in one place moves no other."""
        return np.random.default_rng([self.plan.seed, zlib.crc32(purpose.encode())])


@dataclass(frozen=True)
class Shape:
    """What a study needs to know of a model to estimate its own cost."""

    blocks: int
    heads: int
    unembedding: float  # the cost of unembedding one state, in tokens through the whole stack


@dataclass(frozen=True)
class Analysis:
    """A measurement for each claim, and the `tables` from which the figures and the section are made."""

    measurements: Mapping[str, Measurement]
    tables: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    name: str
    package: str

    @cached_property
    def folder(self) -> Path:
        return Path(import_module(self.package).__path__[0])

    def module(self, name: str) -> ModuleType:
        """`capture`, `analyse` or `figures`. Only the first may import torch."""
        return import_module(f"{self.package}.{name}")

    def hook(self, name: str) -> Any:
        """Something from the optional module `preview`, or None."""
        return getattr(self.module("preview"), name, None) if find_spec(f"{self.package}.preview") else None

    def read(self, name: str) -> dict[str, Any]:
        """`plan`, `stimuli` or `wording`. A study may have no stimuli of its own."""
        path = self.folder / f"{name}.toml"
        if name == "stimuli" and not path.exists():
            return {}
        return deepcopy(_parsed(path.read_text(encoding="utf-8")))


_parsed = cache(tomllib.loads)


def capture_names(name: str, plan: StudyPlan) -> list[str]:
    return [name, f"{name}.twin"] if plan.twin else [name]

"""What a study is: a package of a plan, stimuli, three modules and its words. See docs/writing-a-study.md."""

import tomllib
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar

import xarray as xr

from caseback.claims.findings import Measurement
from caseback.claims.plan import FORMAT, StudyPlan
from caseback.store.setup import Setup as Setup
from caseback.store.setup import Shape as Shape

Tables = TypeVar("Tables")


@dataclass(frozen=True)
class Analysis(Generic[Tables]):
    """A measurement for each claim, and the `tables` from which the figures and the section are made.

    `tables` is the study's own: a frozen dataclass, or a dict. `rows` holds further results to export, as a
    dataset for each axis, such as "pair" or "trial".
    """

    measurements: Mapping[str, Measurement]
    tables: Tables = field(default_factory=dict)  # type: ignore[assignment]
    rows: Mapping[str, xr.Dataset] = field(default_factory=dict)


@dataclass(frozen=True)
class Study:
    """An installed study: its name in plans, and the Python package that holds it."""

    name: str
    package: str
    format: int = FORMAT

    def in_format(self, format: int) -> "Study":
        """The study as a plan of that format sees it: files in `format1/` take the place of today's."""
        return replace(self, format=format)

    @cached_property
    def folder(self) -> Path:
        """Where the package's files are."""
        return Path(import_module(self.package).__path__[0])

    def module(self, name: str) -> ModuleType:
        """`capture`, `analyse` or `figures`. Only the first may import torch."""
        return import_module(f"{self.package}.{name}")

    def hook(self, name: str, module: str = "preview") -> Any:
        """Something from an optional module, or None."""
        return getattr(self.module(module), name, None) if find_spec(f"{self.package}.{module}") else None

    def read(self, name: str) -> dict[str, Any]:
        """`plan`, `stimuli` or `wording`. A study may have no stimuli of its own."""
        kept = self.folder / f"format{self.format}" / f"{name}.toml"
        path = kept if kept.exists() else self.folder / f"{name}.toml"
        if name == "stimuli" and not path.exists():
            return {}
        return deepcopy(_parsed(path.read_text(encoding="utf-8")))


_parsed = cache(tomllib.loads)


def capture_names(name: str, plan: StudyPlan) -> list[str]:
    """The captures that a study makes: the model's and, if the plan asks for it, the untrained twin's."""
    return [name, f"{name}.twin"] if plan.twin else [name]

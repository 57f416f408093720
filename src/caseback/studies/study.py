"""A study as one value. `planning/folders.py` loads a folder into it. See docs/writing-a-study.md."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import xarray as xr

from caseback.claims.findings import Finding, Measurement
from caseback.claims.plan import Claim, Role
from caseback.inputs.files import FileStimuli
from caseback.maths.intervals import Estimate
from caseback.records import Record
from caseback.store.setup import Memory, Slowdown
from caseback.store.setup import Setup as Setup
from caseback.store.setup import Shape as Shape
from caseback.studies.exports import File
from caseback.studies.notes import Notes

if TYPE_CHECKING:
    from caseback.charts.curves import Curves
    from caseback.claims.plan import StudyPlan
    from caseback.model.model import Model
    from caseback.network.tokens import Tokens
    from caseback.studies.previews import Items

Tables = TypeVar("Tables")


@dataclass(frozen=True)
class Analysis(Generic[Tables]):
    """A measurement for each claim, and the `tables` from which the figures and the section are made.

    `tables` is the study's own: a frozen dataclass, or a dict. `rows` holds further results to export, as a
    dataset for each axis, such as "pair" or "trial". A `heading` is the user's question, if the study
    answers one. It heads the section or, in a run of no other study, the page, which opens with that section.
    """

    measurements: Mapping[str, Measurement]
    tables: Tables = field(default_factory=dict)  # type: ignore[assignment]
    rows: Mapping[str, xr.Dataset] = field(default_factory=dict)
    heading: str = ""


@dataclass(frozen=True)
class StudyFile:
    """A file that users may give a study, as a flag, a keyword of a run or a key of their plan."""

    help: str
    read: Callable[..., FileStimuli]  # given the path, and then the `options` if the plan has them
    example: str  # a file's name, for `caseback init`
    options: str = ""  # a table of the study's section in a plan


class Wording(Record):
    """A study's words. `claims` has, for each claim, its `topic` and a sentence for each verdict."""

    title: str = ""
    question: str = ""
    method: str = ""
    limits: str = ""
    lead: str = ""  # how the names of the claims start that may head the section, if any is judged
    unjudged: str = ""  # the section's heading if no claim could be judged
    gates: dict[str, str] = {}  # by gate, what is said if it is shut
    terms: dict[str, str] = {}
    columns: dict[str, str] = {}  # headings for a capture's variables; "" hides one
    quotable: list[str] = []  # the axes whose prompts are not cut from the ordinary text
    claims: dict[str, dict[str, Any]] = {}


@dataclass(frozen=True)
class Study:
    """Claims, a `capture` that runs a model, and an `analyse` that needs none. All else is optional.

    `capture` is called once for each of the `roles`, and `setup.role` says which. The roles that are named in
    `beside` are held together with the run's model, as `setup.models`.
    """

    name: str
    claims: Mapping[str, Claim]
    capture: Callable[["Model", Setup], xr.Dataset]
    analyse: Callable[[Setup], Analysis]
    _: KW_ONLY

    # What it is given
    roles: Sequence[Role] = ("model",)
    beside: Sequence[Role] = ()
    needs: Sequence[str] = ()  # studies whose captures and stimuli this one builds on
    settings: Mapping[str, Any] = field(default_factory=dict)
    quick: Mapping[str, Any] = field(default_factory=dict)  # the settings that --quick changes
    stimuli: Mapping[str, Any] = field(default_factory=dict)
    given: Sequence[str] = ()  # tables that, like the model, are the user's to choose under a built-in plan
    each: Mapping[str, str] = field(default_factory=dict)  # by claim, the table for whose entries it is made
    worded: Sequence[str] = ()  # such tables whose entries may have any name: see `entry_id`
    files: Mapping[str, StudyFile] = field(default_factory=dict)
    reads_text: bool = False

    # What is checked before a run
    schemas: Callable[[], Mapping[str, Any]] = dict  # the type of each table that a plan may change
    check: Callable[["StudyPlan"], None] = lambda plan: None
    check_before_run: Callable[[Setup], None] = lambda setup: None
    preview: Callable[["Tokens", Setup], Iterable["Items"]] = lambda tokens, setup: ()
    # By claim and criterion, the estimate if the model answered every prompt and every trial agreed.
    best_case: Callable[[Setup], Mapping[str, Mapping[str, Estimate]]] = lambda setup: {}

    # What it takes
    cost: Callable[[Setup, Shape], float] = lambda setup, shape: 0  # in tokens through the whole stack
    slowdown: Callable[[], Slowdown] = lambda: Slowdown(batched=2, reference=8)
    memory_needed: Callable[[Setup, Shape], Memory] = lambda setup, shape: Memory()
    reusable: bool = True  # whether a later run with the same inputs and code may keep its captures

    # How it is shown. With no `section`, its claims are followed by its figures.
    wording: Wording = field(default_factory=Wording)
    figures: Callable[[Analysis], Mapping[str, Any]] = lambda analysis: {}
    curves: Callable[[Analysis], Mapping[str, "Curves"]] = lambda analysis: {}
    notes: Callable[[Setup, Analysis, Mapping[str, Finding]], Notes] = lambda setup, analysis, found: Notes()
    exports: Callable[[Analysis], Mapping[str, File]] = lambda analysis: {}
    section: str | None = None  # a Jinja template

    # Where it belongs
    suite: str = "own"
    order: int = 1000
    on_request: bool = False  # whether a run that names no study leaves this one out
    package: str | None = None  # for one that is installed, its Python package and that package's folder
    folder: Path | None = None

    @property
    def ships(self) -> bool:
        """Whether it is part of Caseback, so that its claims were fixed before any user's run."""
        return self.package == f"caseback.studies.{self.name}"

"""What is to be measured and how it is to be judged, written down before any model runs."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import model_validator

from caseback import migration
from caseback.hashing import digest_json, digest_python
from caseback.records import Record

EvidenceKind = Literal["descriptive", "representational", "causal"]
# The model of the run; its architecture with random weights; and the model that it was tuned from.
Role = Literal["model", "twin", "base"]
ROLE_TITLES = {"twin": "untrained twin", "base": "base model"}
_RELATIONS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le, "below": operator.lt}


def entry_id(entry: str) -> str:
    """How the name of a relation, a kind or a cycle stands in a claim's id: "past_tenses"."""
    return re.sub(r"[^\w-]+", "_", entry).strip("_") or digest_json(entry)[:8]


class Criterion(Record):
    """A statistic, and the bounds that it must meet. With no bounds, only controls can judge it."""

    statistic: str
    at_least: float | None = None
    above: float | None = None
    at_most: float | None = None
    below: float | None = None

    def _bounds(self) -> Iterator[tuple[str, Callable[[float, float], bool], float]]:
        for name, holds in _RELATIONS.items():
            if (bound := getattr(self, name)) is not None:
                yield name, holds, bound

    def met_by(self, value: float) -> bool:
        """Whether `value` is on the right side of every bound."""
        return all(holds(value, bound) for _, holds, bound in self._bounds())

    def missed_by(self, interval: tuple[float, float]) -> bool:
        """Whether the whole interval lies on the wrong side of some bound."""
        low, high = interval
        return any(not holds(low, bound) and not holds(high, bound) for _, holds, bound in self._bounds())

    @property
    def thresholds(self) -> list[float]:
        """The values that the statistic is compared with: none, one, or the two ends of a range."""
        return [bound for _, _, bound in self._bounds()]

    @property
    def requirement(self) -> str:
        """The bounds in words, as in "at least 0.25 and at most 0.75"."""
        return " and ".join(f"{name.replace('_', ' ')} {bound:g}" for name, _, bound in self._bounds())


class Claim(Record):
    """A statement, and everything that decides its verdict."""

    statement: str
    evidence: EvidenceKind
    criteria: dict[str, Criterion]  # all must hold; the first is the finding's estimate
    controls: dict[str, str] = {}  # each must be beaten; the text says what it is
    gates: dict[str, Criterion] = {}  # whether the model can do the task at all
    depth: str  # how the depth, or head, is chosen
    unit: str  # what `n` and the intervals count
    parameters: dict[str, Any] = {}  # constants of the analysis
    subject: str | None = None  # for a claim that is made of each cycle or set, which one
    registered: bool = True
    change: str | None = None  # how it differs from the registered claim
    rule: str = "bound"  # what must meet a threshold
    side_controls: list[str] = []  # those of `controls` that test something other than the first criterion
    more: list[str] = []  # the keys of a plan that give more items, such as "facts.settings.subjects"
    controls_from_code: bool = False  # whether its controls are whichever its analysis gives

    @model_validator(mode="after")
    def _names_its_own_controls(self) -> Self:
        if unknown := set(self.side_controls) - set(self.controls):
            raise ValueError(f"side_controls names {sorted(unknown)}, which are not among the controls")
        return self

    @property
    def statistic(self) -> str:
        """What the finding's estimate is, in words."""
        return next(iter(self.criteria.values())).statistic

    def general(self, id: str) -> str:
        """The id of the claim from which this one, called `id`, was made: "faces.{}" for "faces.days"."""
        ends = (
            (end for end in (self.subject, entry_id(self.subject)) if id.endswith(end))
            if self.subject
            else ()
        )
        return next((id.removesuffix(end) + "{}" for end in ends), id)

    def with_controls(self, measured: Iterable[str]) -> "Claim":
        """The claim with the controls that were `measured`, if its code is what names them."""
        named = {name: f"“{name}”" for name in measured if self.controls_from_code}
        return self.model_copy(update={"controls": named | self.controls})


class LeftOut(Record):
    """A row of the user's file that could not be used."""

    row: str  # such as "row 7"
    content: str
    reason: str


class Code(Record):
    """The code of a study that does not ship with Caseback. A registration covers it."""

    sources: dict[str, str] = {}  # by function, class or file, as it was written
    data: dict[str, str] = {}  # by name, a SHA-256 of each value or file that it reads
    uncovered: list[str] = []  # a sentence for each thing that it uses and that could not be hashed

    @property
    def digest(self) -> str:
        """A SHA-256 in which comments and layout do not count."""
        return digest_json([{name: digest_python(text) for name, text in self.sources.items()}, self.data])


class StudyPlan(Record):
    """One study as it is run: its settings, stimuli and claims."""

    suite: str
    order: int = 1000
    needs: list[str] = []  # studies whose captures and stimuli this one builds on
    roles: list[Role] = ["model"]  # the models that are captured, each by itself
    beside: list[Role] = []  # those that are held while the run's model is captured
    reads_text: bool = False
    text: str | None = None  # the SHA-256 of the ordinary text
    quick: bool = False
    seed: int = 0
    settings: dict[str, Any] = {}
    stimuli: dict[str, Any] = {}
    left_out: list[LeftOut] = []
    claims: dict[str, Claim]
    code: Code | None = None

    def captures(self, name: str) -> dict[str, Role]:
        """The captures of the study `name`, each with its model's role: "lens", "lens.twin"."""
        return {name if role == "model" else f"{name}.{role}": role for role in self.roles}


class Frozen(Record):
    """What a registration fixes: each study in full, and its settings under --quick."""

    studies: dict[str, StudyPlan]
    quick: dict[str, dict[str, Any]]


class Registration(Record):
    """The hash covers `frozen` alone. The date and the commit are the user's word."""

    format: int
    hash: str
    date: str  # ISO 8601, in UTC
    commit: str | None = None
    frozen: dict[str, Any]  # a `Frozen`, kept as it was hashed, so that a published hash always holds

    @model_validator(mode="after")
    def _matches_its_hash(self) -> Self:
        if digest_json(self.frozen) != self.hash:
            raise ValueError("the registered plan does not match its hash")
        if not self.fixed.studies:
            raise ValueError("the registered plan has no study")
        return self

    @cached_property
    def fixed(self) -> Frozen:
        """What was frozen."""
        return Frozen.model_validate(migration.frozen_plan(self.frozen, self.format))


class Plan(Record):
    """The studies of a run, and the user's registration if there is one."""

    studies: dict[str, StudyPlan]
    registration: Registration | None = None

    @property
    def not_run(self) -> list[str]:
        """Claims that the user registered, and that this plan leaves out."""
        registered = self.registration.fixed.studies.values() if self.registration else ()
        present = {id for study in self.studies.values() for id in study.claims}
        return [id for study in registered for id in study.claims if id not in present]

    @property
    def roles(self) -> set[Role]:
        """Every model that a study asks for."""
        return {role for study in self.studies.values() for role in (*study.roles, *study.beside)}

    def captures_read_by(self, name: str) -> dict[str, Role]:
        """The captures of the study `name`, after those of the studies that it needs, with their roles."""
        studies = (*self.studies[name].needs, name)
        return {c: role for study in studies for c, role in self.studies[study].captures(study).items()}

    @property
    def digest(self) -> str:
        """The SHA-256 that the manifest records as `plan_hash`."""
        # Without the defaults, a field that a later release adds leaves old hashes as they were.
        return digest_json(self.model_dump(mode="json", exclude_defaults=True))

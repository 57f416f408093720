"""What is to be measured and how it is to be judged, written down before any model runs."""

import operator
from collections.abc import Callable, Iterator
from typing import Any, Literal, Self

from pydantic import model_validator

from caseback.hashing import digest_json
from caseback.records import Extended, Record

FORMAT = 2  # of plans and of registrations. A later release reads every earlier format.
Evidence = Literal["descriptive", "representational", "causal"]
# What must meet a threshold: the estimate (plans of format 1), or a one-sided 95% bound (format 2).
Rule = Literal["estimate", "bound"]
_RELATIONS = {"at_least": operator.ge, "above": operator.gt, "at_most": operator.le, "below": operator.lt}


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


class Claim(Extended):
    """A statement, and everything that decides its verdict."""

    statement: str
    evidence: Evidence
    criteria: dict[str, Criterion]  # all must hold; the first is the finding's estimate
    controls: dict[str, str] = {}  # each must be beaten; the text says what it is
    gates: dict[str, Criterion] = {}  # whether the model can do the task at all
    depth: str  # how the depth, or head, is chosen
    unit: str  # what `n` and the intervals count
    parameters: dict[str, Any] = {}  # constants of the analysis
    subject: str | None = None  # for a claim that is made of each cycle or set, which one
    registered: bool = True
    change: str | None = None  # how it differs from the registered claim
    rule: Rule = "estimate"  # set from the plan's format
    side_controls: list[str] = []  # those of `controls` that test something other than the first criterion
    more: list[str] = []  # the keys of a plan that give more items, such as "facts.settings.subjects"

    @model_validator(mode="after")
    def _names_its_own_controls(self) -> Self:
        if unknown := set(self.side_controls) - set(self.controls):
            raise ValueError(f"side_controls names {sorted(unknown)}, which are not among the controls")
        return self

    @property
    def statistic(self) -> str:
        """What the finding's estimate is, in words."""
        return next(iter(self.criteria.values())).statistic

    def _unused(self) -> list[str]:
        used = {"rule": self.rule != "estimate", "side_controls": self.side_controls, "more": self.more}
        return [name for name, value in used.items() if not value]


class LeftOut(Record):
    """A row of the user's file that could not be used."""

    row: str  # such as "row 7"
    content: str
    reason: str


class StudyPlan(Extended):
    """One study as it is run: its settings, stimuli and claims."""

    format: int = 1  # of the plan that it was made from
    suite: str
    order: int = 1000
    needs: list[str] = []  # studies whose captures and stimuli this one builds on
    twin: bool = False  # whether the untrained twin is captured too
    reads_text: bool = False
    text: str | None = None  # the SHA-256 of the ordinary text
    quick: bool = False
    seed: int = 0
    settings: dict[str, Any] = {}
    stimuli: dict[str, Any] = {}
    left_out: list[LeftOut] = []
    claims: dict[str, Claim]

    def _unused(self) -> list[str]:
        return ["format"] if self.format == 1 else []


class Frozen(Record):
    """What a registration fixes: each study in full, and its settings under --quick."""

    studies: dict[str, StudyPlan]
    quick: dict[str, dict[str, Any]]

    @property
    def digest(self) -> str:
        """The SHA-256 of everything that differs from a default."""
        return digest_json(self.model_dump(mode="json", exclude_defaults=True))


class Registration(Record):
    """The hash covers `frozen` alone. The date and the commit are the user's word."""

    format: int
    hash: str
    date: str  # ISO 8601, in UTC
    commit: str | None = None
    frozen: Frozen

    @model_validator(mode="after")
    def _matches_its_hash(self) -> Self:
        if self.frozen.digest != self.hash:
            raise ValueError("the registered plan does not match its hash")
        return self


class Plan(Record):
    """The studies of a run, and the user's registration if there is one."""

    studies: dict[str, StudyPlan]
    registration: Registration | None = None

    @property
    def not_run(self) -> list[str]:
        """Claims that the user registered, and that this plan leaves out."""
        registered = self.registration.frozen.studies.values() if self.registration else ()
        present = {id for study in self.studies.values() for id in study.claims}
        return [id for study in registered for id in study.claims if id not in present]

    @property
    def has_twins(self) -> bool:
        """Whether any study runs on the untrained twin too."""
        return any(study.twin for study in self.studies.values())

    @property
    def digest(self) -> str:
        """The SHA-256 that the manifest records as `plan_hash`."""
        # Without the defaults, a field that a later release adds leaves old hashes as they were.
        return digest_json(self.model_dump(mode="json", exclude_defaults=True))

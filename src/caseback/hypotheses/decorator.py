"""`@caseback.claim`, which makes a study of one function."""

import inspect
import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import wraps
from numbers import Real
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
import xarray as xr

from caseback.claims.plan import Claim, Criterion, EvidenceKind, Role
from caseback.coverage.sources import source_of
from caseback.coverage.walk import calling
from caseback.errors import CasebackError
from caseback.hypotheses.analysis import CRITERION, stored
from caseback.hypotheses.evidence import Evidence
from caseback.hypotheses.study import study_of
from caseback.inputs import arguments
from caseback.studies.study import Setup, Study

if TYPE_CHECKING:
    from caseback.model.model import Model

_ROLES: tuple[Role, ...] = ("twin", "base")


@dataclass(frozen=True, repr=False)
class Hypothesis(Study):
    """A study of one claim, which can still be called as the function that it was made from."""

    __wrapped__: Callable[..., Evidence] = field(kw_only=True)

    def __call__(self, *args: Any, **kwargs: Any) -> Evidence:
        """Call the plain function. Nothing is seeded, judged or saved."""
        with calling(self.__wrapped__, afresh=False):
            return self.__wrapped__(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<caseback.claim {self.name}: {self.claims[self.name].statement!r}>"


def claim(
    statement: str,
    *,
    evidence: EvidenceKind = "descriptive",
    unit: str = "items",
    statistic: str = "value",
    at_least: float | None = None,
    above: float | None = None,
    at_most: float | None = None,
    below: float | None = None,
    smaller: bool | None = None,
    name: str | None = None,
) -> Callable[[Callable[..., Evidence]], Hypothesis]:
    """Make a study of a function that takes the model and returns `Evidence` for the `statement`.

    The function may also take `rng`, a NumPy generator from the run's seed; `twin`, the model's architecture
    with random weights; and `base`, the model that is given to the run as `base=`.

    The mean of its values must meet the thresholds, and beat each control. A representational or causal claim
    needs a control. The values beat one by being larger, or `smaller`, which is the default if there are only
    upper thresholds. `statistic` says what a value is, and `unit` what is counted: the items, or their groups
    if they have any. `name` is by default the function's.
    """
    if callable(statement):
        raise CasebackError('Give the claim in words, as in @caseback.claim("It copies", at_least=0.5).')
    for key, words in {"statement": statement, "unit": unit, "statistic": statistic}.items():
        if not isinstance(words, str) or not words.strip():
            raise arguments.wrong(key, words, "some words")
    if evidence not in get_args(EvidenceKind):
        raise arguments.wrong("evidence", evidence, '"descriptive", "representational" or "causal"')
    criterion = _criterion(statistic, at_least=at_least, above=above, at_most=at_most, below=below)
    if smaller is None:
        smaller = bool(criterion.thresholds) and at_least is None and above is None
    planned = Claim(
        statement=statement,
        evidence=evidence,
        criteria={CRITERION: criterion},
        depth="wherever the function measures it",
        unit=unit,
        parameters={"smaller": arguments.switch(smaller, "smaller")},
        controls_from_code=True,
    )

    def decorate(function: Callable[..., Evidence]) -> Hypothesis:
        wanted = _wanted(function)
        called = getattr(function, "__name__", "") if name is None else name
        if not isinstance(called, str) or called in ("", "<lambda>"):
            raise CasebackError('The claim needs a name. Give it one, as in name="erasure".')
        if inspect.isfunction(plain := inspect.unwrap(function)):
            source_of(plain)  # It is read now, before the file can be edited.
        beside = [role for role in _ROLES if role in wanted]
        study = replace(study_of(called, planned), capture=_capture(function, wanted), beside=beside)
        return Hypothesis(**vars(study), __wrapped__=function)

    return decorate


def _criterion(statistic: str, **thresholds: float | None) -> Criterion:
    given = {key: value for key, value in thresholds.items() if value is not None}
    for key, value in given.items():
        if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
            raise arguments.wrong(key, value, "a finite number")
    named = statistic if statistic.startswith(("mean ", "average ")) else f"mean {statistic}"
    criterion = Criterion(statistic=named, **{key: float(value) for key, value in given.items()})
    low = max(given.get("at_least", -math.inf), given.get("above", -math.inf))
    if low >= min(given.get("at_most", math.inf), given.get("below", math.inf)):
        raise CasebackError(f"No bounds can show a mean to be {criterion.requirement}. Give a wider range.")
    return criterion


def _wanted(function: Callable) -> list[str]:
    """The names of the parameters that a run fills, after the model."""
    if not callable(function):
        raise arguments.wrong("the claim", function, "a function of the model")
    parameters = list(inspect.signature(function).parameters.values())
    first = parameters[0] if parameters else None
    if not first or first.kind in (first.KEYWORD_ONLY, first.VAR_KEYWORD) or first.name in ("rng", "twin"):
        raise CasebackError("A claim's function takes the model first, as in `def erasure(model, rng):`.")
    wanted = []
    for parameter in parameters[1:]:
        if parameter.name in ("rng", *_ROLES) and parameter.kind != parameter.POSITIONAL_ONLY:
            wanted.append(parameter.name)
        elif parameter.default is parameter.empty and not parameter.kind.name.startswith("VAR"):
            raise CasebackError(
                f"A run has nothing to give for the parameter `{parameter.name}`. After the model, a claim's "
                "function may take `rng`, `twin` and `base`, by name. Give any other a default."
            )
    return wanted


def _capture(function: Callable[..., Evidence], wanted: list[str]) -> Callable[["Model", Setup], xr.Dataset]:
    @wraps(function)  # By `__wrapped__`, a registration finds the function.
    def capture(model: "Model", setup: Setup) -> xr.Dataset:
        offered = dict([("rng", setup.rng("function")), *setup.models.items()])
        with calling(function, afresh=True), _seeded(int(setup.rng("globals").integers(2**32))):
            returned = function(model, **{name: offered[name] for name in wanted})
        ((name, planned),) = setup.claims.items()
        _refuse_unsound(name, planned, returned)
        return stored(returned)

    return capture


def _refuse_unsound(name: str, planned: Claim, returned: object) -> None:
    if not isinstance(returned, Evidence):
        kind = "nothing" if returned is None else f"an object of type {type(returned).__name__}"
        raise CasebackError(f"{name} returned {kind}. Return caseback.Evidence(values, controls={{...}}).")
    if returned.controls:
        return
    if planned.evidence != "descriptive":
        raise CasebackError(
            f"The claim {name} is {planned.evidence}, with no control. Return one, as in "
            'caseback.Evidence(values, controls={"shuffled": draws}), or call the claim descriptive.'
        )
    if not planned.criteria[CRITERION].thresholds:
        raise CasebackError(
            f"The claim {name} has no threshold and no control, so it could not fail. Give one."
        )


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """The global generators of Python, NumPy and torch, which are then put back as they were."""
    import torch  # Defining and registering a claim need no torch.

    python, numpy = random.getstate(), np.random.get_state()
    kind = "mps" if torch.backends.mps.is_available() else "cuda"
    in_use = kind == "mps" or torch.cuda.is_initialized()
    cards = range(torch.get_device_module(kind).device_count() if in_use else 0)
    with torch.random.fork_rng(cards, device_type=kind):
        try:
            random.seed(seed)
            np.random.seed(seed)
            torch.manual_seed(seed)
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)

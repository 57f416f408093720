"""Roughly how many items would decide an inconclusive claim, and where a plan asks for them.

The estimate is taken for the truth, and a margin of error is taken to shrink with the root of the count.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from scipy import special

from caseback import formats
from caseback.claims.findings import ControlResult, CriterionResult, Measurement
from caseback.claims.plan import Claim, Criterion
from caseback.maths.drawn import FEWEST_FOR_RANKS, DrawnControl
from caseback.maths.intervals import FEWEST_ITEMS, LEVEL
from caseback.maths.nulls import Control

POWER = 0.8
MOST_GROWTH = 100  # Beyond this the figure is mostly the noise of a tiny gap.
# A bound that only just reached the threshold would decide half of all runs. This many more decide POWER.
_SPARE = (1 + special.ndtri(POWER) / special.ndtri(LEVEL)) ** 2


@dataclass(frozen=True)
class _Need:
    items: int  # in this run
    growth: float  # the factor by which they must grow, or infinity


def advice(
    study: str,
    claim: Claim,
    measured: Measurement,
    criteria: Mapping[str, CriterionResult],
    controls: Mapping[str, ControlResult],
    settings: Mapping[str, Any],
) -> tuple[int | None, str]:
    """The number of items that would decide the claim, if one can be named, and sentences that say so."""
    if claim.controls_from_code and measured.n and measured.n < FEWEST_ITEMS:
        return None, f"A verdict takes at least {FEWEST_ITEMS} {claim.unit}. {_where(study, claim, {}, 1)}"
    needs = {
        name: _for_threshold(claim.criteria[name], got, measured.estimates[name].items or measured.n or 1)
        for name, got in criteria.items()
        if not got.cleared and (got.bounds or measured.estimates[name].items)
    }
    if not all(got.met for got in criteria.values()):  # One bound that misses is enough to refute it.
        missing = [need for name, need in needs.items() if not criteria[name].met]
        if not missing:
            return None, "The study gives no interval for it, so no number of items could refute it."
        need = min(missing, key=lambda need: need.growth)
    else:  # Support takes every bound and every control.
        unbeaten = [measured.controls[name] for name, control in controls.items() if not control.beaten]
        for name, test in measured.controls.items():
            if isinstance(test, DrawnControl) and test.p_across_draws > 1 - LEVEL + 1e-9:
                return None, _for_draws(claim.controls.get(name, f"“{name}”"), test)
        if not all(test.items and test.p < 0.5 for test in unbeaten):
            return None, "No number of items can be named that would beat the control."
        need = max([*needs.values(), *map(_for_control, unbeaten)], key=lambda need: need.growth)
    if need.growth > MOST_GROWTH:
        return None, (
            f"It is so close that even {MOST_GROWTH} times as many items might not decide it. "
            + _where(study, claim, {}, 1)
        )
    items = measured.n or need.items  # in the claim's own unit, where one criterion counts something else
    needed, unit = _rounded_up(items * need.growth), re.split("[,;]", claim.unit)[0]
    return needed, (
        f"About {formats.number(needed)} {unit} would probably decide it, where this run has "
        f"{formats.number(items)}. {_where(study, claim, settings, need.growth, measured.most)}"
    )


def _for_threshold(wanted: Criterion, got: CriterionResult, items: int) -> _Need:
    least = FEWEST_ITEMS / items if got.bounds is None else 1
    low, high = got.bounds or got.interval or (got.value, got.value)
    # Of the two ends of a range, the nearer is the one in doubt.
    gap = min((threshold - got.value for threshold in wanted.thresholds), key=abs)
    if gap != 0:
        shortfall = ((high if gap > 0 else low) - got.value) / gap
    elif all(float(number).is_integer() for number in (low, got.value, high)):
        # A count of blocks that is on its threshold is half a block from being on the other side.
        shortfall = max(high - got.value, got.value - low) / 0.5
    else:
        shortfall = math.inf
    return _Need(items, _SPARE * max(shortfall**2, least, 1))


def _for_control(test: Control) -> _Need:
    shortfall = special.ndtri(LEVEL) / special.ndtri(1 - test.p)
    return _Need(test.items or 1, _SPARE * max(shortfall, 1) ** 2)


def _for_draws(control: str, test: DrawnControl) -> str:
    if test.as_good:
        is_rare = test.as_good == 1 or test.as_good <= 2 * (1 - LEVEL) * test.draws
        return (
            f"Of the {test.draws} draws of {control}, {test.as_good} did as well, so the effect may be one "
            f"more such draw.{' More draws would show whether fewer than 1 in 20 do.' * is_rare}"
        )
    return (
        f"It beats all {test.draws} draws of {control}, but they are too few for a lead of that size. "
        f"Return at least {FEWEST_FOR_RANKS} draws."
    )


def _where(
    study: str,
    claim: Claim,
    settings: Mapping[str, Any],
    growth: float,
    most: Mapping[str, int] | None = None,
) -> str:
    """A setting is never raised past the `most` that the stimuli hold, unless they grow too."""
    if claim.controls_from_code and not claim.more:
        return f"To go on, register the claim again with more {claim.unit}."
    raised, capped, tables = [], [], [f"`{key}`" for key in claim.more if ".settings." not in key]
    for key in (key for key in claim.more if ".settings." in key):
        now = settings.get(key.removeprefix(f"{study}.settings."))
        if not isinstance(now, int):
            raised.append(f"`{key}`")
            continue
        wanted, limit = _rounded_up(now * growth), (most or {}).get(key, math.inf)
        if wanted > limit:
            capped.append(limit)
        if wanted <= limit or tables:
            raised.append(f"`{key}` from {now} to about {wanted}")
        elif limit > now:
            raised.append(f"`{key}` from {now} to {limit}")
    if capped and tables:
        return (
            f"The stimuli hold only {min(capped)}, so in a plan, write more of your own in "
            f"{formats.listed(tables)}, and raise {formats.listed(raised)}."
        )
    if capped:
        step = f"In a plan, raise {formats.listed(raised)}. " if raised else ""
        return f"{step}The stimuli hold only {min(capped)}, which may be too few."
    if most and raised:  # What the stimuli hold is enough.
        tables = []
    steps = [
        f"{verb} {formats.listed(keys)}" for verb, keys in (("raise", raised), ("add to", tables)) if keys
    ]
    return f"In a plan, {', and '.join(steps)}." if steps else "The study names no setting that gives more."


def _rounded_up(count: float) -> int:
    """To two significant figures."""
    step = 10 ** max(math.floor(math.log10(max(count, 1))) - 1, 0)
    return math.ceil(count / step) * step

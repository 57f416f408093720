"""Whether a few parts or one direction carry the change on held-out prompts, and what it cost."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.maths import intervals
from caseback.maths.drawn import against_drawn
from caseback.store.setup import Setup
from caseback.studies.diff.design import FEWEST_TESTED
from caseback.studies.diff.tables import Tables
from caseback.studies.study import Analysis

_TOO_FEW = f"Choosing on one half and judging on the other takes at least {FEWEST_TESTED} prompts. Give more."


@dataclass(frozen=True)
class _Test:
    """A claim's variable in the capture, its controls, and its index in `WAYS`."""

    variable: str
    controls: tuple[str, ...]
    way: int


_TESTS = {
    "diff.sufficient": _Test("grafted", ("random",), 0),
    "diff.necessary": _Test("grafted", ("random",), 1),
    "diff.added": _Test("pushed", ("random", "real"), 0),
    "diff.removed": _Test("pushed", ("random", "real"), 1),
}


def analyse(setup: Setup) -> Analysis[Tables]:
    """Rounding and noise have a place and a direction too, so those claims are gated on the change."""
    found = setup.captures["diff"]
    measurements = {id: _recovered(found, test, setup.rng(id)) for id, test in _TESTS.items()}
    rise = found.ordinary_tuned_loss - found.ordinary_base_loss
    details = {name: float(found[f"ordinary_{name}"].mean()) for name in ("base_loss", "tuned_loss", "kl")}
    measurements["diff.harmless"] = Measurement({"rise": intervals.mean(rise)}, n=rise.size, details=details)
    rows = {"prompt": found[["place", "kl"]], "part": found[["weight_change"]].assign(name=found.part)}
    return Analysis(measurements, Tables(found), rows, heading="What did the fine-tune change?")


def _recovered(found: xr.Dataset, test: _Test, rng: np.random.Generator) -> Measurement:
    """A ratio of sums, in which a prompt weighs as much as it has changed."""
    if found.attrs["identical"]:
        return Measurement(untestable="The two models have identical weights.")
    if "apart" not in found:
        return Measurement(untestable=_TOO_FEW)
    gates, before = {"change": float(found.apart[0].mean())}, found.apart.values[test.way]
    if test.variable not in found:
        return Measurement(gates=gates, untestable=found.attrs["ungrafted"])
    if not (before > 0).sum() > 1:
        return Measurement(gates=gates, untestable="The models differ on at most one held-out prompt.")
    gained = before - found[test.variable].values[test.way]
    without_each = (gained.sum() - gained) / (before.sum() - before)
    controls = {}
    for name in test.controls:
        drawn = before - found[f"{test.variable}_{name}"].values[:, test.way]
        controls[name] = against_drawn(
            gained / before.mean(), drawn / before.mean(), np.arange(len(before)), rng
        )
    estimates = {"recovery": intervals.jackknife(gained.sum() / before.sum(), without_each)}
    if test.variable == "pushed":
        return Measurement(estimates, controls, gates, len(before), int(found.pushed_depth))
    details = {"parts": Tables(found).chosen, "count": int(found.chosen.sum()), "among": found.chosen.size}
    return Measurement(estimates, controls, gates, len(before), details=details)

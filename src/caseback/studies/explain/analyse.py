"""Whether the graph is needed, whether its shares predict ablations, and whether it holds for paraphrases.

Each claim is about these prompts and these nodes alone. Nothing is sampled, so its estimate is exact.
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import stats

from caseback.charts.plots.explanation import question
from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim
from caseback.maths import intervals, nulls
from caseback.store.setup import Setup
from caseback.studies.study import Analysis

_SHUFFLES = 1999
_NONE_HELPS = "No node of the graph speaks for the answer, so there is nothing to remove."


@dataclass(frozen=True)
class Tables:
    """The capture, and [prompt] whether the model prefers the answer there. The first is the user's own."""

    graph: xr.Dataset
    preferred: np.ndarray


def analyse(setup: Setup) -> Analysis[Tables]:
    """An untrained network's shares predict its ablations too, so every claim has the same gates."""
    found = setup.captures["explain"]
    readings = {
        "odds": np.exp(np.minimum(found.lead.values.astype(float), 80)),
        "likely": found.probability.values * found.vocabulary.item(),
    }
    gates = {name: float(values[0]) for name, values in readings.items()}
    preferred = _passing(setup.claims["explain.general"], readings)
    measurements = {
        "explain.needed": _needed(found, gates),
        "explain.predicts": _predicts(found, gates, setup.rng("shuffles")),
        "explain.general": _general(found, gates, preferred[1:]),
    }
    rows = {
        "node": found[["kind", "block", "number", "at", "share", "ablated", "carried"]],
        "position": found[["token_share"]],
    }
    return Analysis(measurements, Tables(found, preferred), rows, heading=question(found))


def _passing(claim: Claim, readings: dict[str, np.ndarray]) -> np.ndarray:
    return np.all([[claim.gates[name].met_by(value) for value in readings[name]] for name in readings], 0)


def _needed(found: xr.Dataset, gates: dict[str, float]) -> Measurement:
    if not (helping := int((found.share > 0).sum())):
        return Measurement(gates=gates, untestable=_NONE_HELPS)
    after = float(found.lead_removed[0])
    return Measurement(
        {"lead": intervals.exact(after)},
        {"matched": nulls.against_draws(after, found.lead_matched[0], smaller=True)},
        gates,
        helping,
        details={"before": float(found.lead[0])},
    )


def _predicts(found: xr.Dataset, gates: dict[str, float], rng: np.random.Generator) -> Measurement:
    shares, losses = stats.rankdata(found.share), stats.rankdata(found.ablated)
    if len(shares) < intervals.FEWEST_ITEMS or not (shares.std() and losses.std()):
        return Measurement(gates=gates, untestable="Too few nodes differ for a correlation. Ask for more.")
    shares, losses = stats.zscore(shares), stats.zscore(losses) / len(losses)
    correlation = float(shares @ losses)
    shuffled = rng.permuted(np.tile(shares, (_SHUFFLES, 1)), axis=1) @ losses
    controls = {"shuffled": nulls.against_draws(correlation, shuffled)}
    return Measurement({"correlation": intervals.exact(correlation)}, controls, gates, len(shares))


def _general(found: xr.Dataset, gates: dict[str, float], preferred: np.ndarray) -> Measurement:
    """A paraphrase counts for at most all of its lead, or one collapse could hide many failures."""
    if not len(preferred):
        reason = "No paraphrase was given. To test one, add `--paraphrase TEXT`."
    elif not preferred.any():
        reason = "The model clearly prefers the answer after none of the paraphrases. Give others."
    elif not (found.share > 0).any():
        reason = _NONE_HELPS
    else:
        counted = found.isel(prompt=1 + np.flatnonzero(preferred))
        lost, matched = (
            ((counted.lead - after) / abs(counted.lead)).clip(0, 1).mean("prompt")
            for after in (counted.lead_removed, counted.lead_matched)
        )
        controls = {"matched": nulls.against_draws(float(lost), matched)}
        return Measurement({"lost": intervals.exact(float(lost))}, controls, gates, int(preferred.sum()))
    return Measurement(gates=gates, untestable=reason)

"""Which family's direction each word points along, against shuffled families and the untrained twin."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.maths import components, intervals, nulls, probes
from caseback.store.setup import Setup
from caseback.studies.concepts import design
from caseback.studies.study import Analysis

# For each claim: whether it scores the unseen words, and the name of its curve.
_CLAIMS = {"concepts.readable": (False, "left-out words"), "concepts.portable": (True, "unseen words")}
Levels = dict[int, np.ndarray]


def analyse(setup: Setup) -> Analysis:
    table, last = design.checked(setup.stimuli), setup.captures["concepts"].sizes["depth"] - 1
    labels, families = pd.factorize(table.family)
    unseen = table.unseen.to_numpy()
    model, twin = (_levels(setup.captures[side], unseen) for side in ("concepts", "concepts.twin"))
    shuffled = labels[~unseen][nulls.relabelings(int((~unseen).sum()), setup.rng("relabelings"))]
    measurements, curves, guessed = {}, [], []
    for id, claim in setup.claims.items():
        portable, series = _CLAIMS[id]
        truth, depth = labels[unseen == portable], round(claim.parameters["depth"] * last)
        if not len(truth):
            measurements[id] = Measurement(untestable="No family has unseen words.")
            continue
        accuracy, twin_accuracy = (
            {
                d: (guesses(points, unseen, shuffled[:1], portable) == truth).mean()
                for d, points in side.items()
            }
            for side in (model, twin)
        )
        curves += [(series, "model", *point) for point in accuracy.items()]
        curves += [(series, "untrained twin", *point) for point in twin_accuracy.items()]
        if depth not in model or depth not in twin:
            whose = "model" if depth not in model else "twin"
            reason = f"At depth {depth} the {whose} has the same state for every word."
            measurements[id] = Measurement(n=len(truth), depth=depth, untestable=reason)
            continue
        own, twins = (guesses(side[depth], unseen, shuffled, portable) for side in (model, twin))
        # A left-out word is scored against its shuffled family, and an unseen word against its true one.
        right, twin_right = (side == (truth if portable else shuffled) for side in (own, twins))
        controls = {
            "relabelings": nulls.against_relabelings(right.mean(1)),
            "twin": nulls.against_twin(right.mean(1), twin_right.mean(1)),
        }
        details = {
            "twin": twin_right[0].mean(),
            "chance": 1 / len(families),
            "families": len(families),
            "lowest": min(accuracy.values()),
            "highest": max(accuracy.values()),
            "last": accuracy.get(last),
        }
        estimates = {"accuracy": intervals.proportion(right[0])}
        measurements[id] = Measurement(estimates, controls, n=len(truth), depth=depth, details=details)
        guessed.append(table[unseen == portable].assign(guess=families[own[0]], right=right[0]))
    tables: dict[str, Any] = {
        "families": list(families),
        "carrier": table.carrier.iloc[0],
        "depth": round(next(iter(setup.claims.values())).parameters["depth"] * last),
        "accuracy": pd.DataFrame(curves, columns=["words", "side", "depth", "accuracy"]),
        "guesses": pd.concat(guessed) if guessed else None,
        "map": _map(model, table) if model else None,
    }
    return Analysis(measurements, tables)


def guesses(points: np.ndarray, unseen: np.ndarray, labels: np.ndarray, portable: bool) -> np.ndarray:
    """[relabeling, word]: the family of each unseen word or, unless `portable`, of each left-out one."""
    if portable:
        return probes.unseen_guesses(points[~unseen], labels, points[unseen])
    return probes.left_out_guesses(points[~unseen], labels)


def _levels(captured: xr.Dataset, unseen: np.ndarray) -> Levels:
    """The points [prompt, component] at each depth that tells the words apart."""
    levels = np.moveaxis(captured.coordinates.values.astype(np.float64), 1, 0)
    return {depth: points for depth, points in enumerate(levels) if points[~unseen].any()}


def _map(levels: Levels, table: pd.DataFrame) -> dict[str, Any]:
    """Every other word of each family, on the top two components of the means of the words between."""
    seen = table[~table.unseen]
    alternate = seen.groupby("family").cumcount() % 2 == 0
    fitted, shown = seen[alternate], seen[~alternate]
    planes = np.zeros((len(levels), len(shown), 2))
    for plane, points in zip(planes, levels.values(), strict=True):
        means = np.stack([points[rows].mean(0) for rows in fitted.groupby("family").groups.values()])
        found = components.coordinates(means - means.mean(0), points[shown.index] - means.mean(0), scale=0)
        plane[:, : found.shape[1]] = found[:, :2]  # Two families give only one component.
    return {"words": shown, "planes": dict(zip(levels, components.steadied(planes, turn=True), strict=True))}

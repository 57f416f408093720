"""How well each set keeps its order on held-out sentences, against other orders and the untrained twin."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim
from caseback.claims.verdict import ALPHA
from caseback.maths import circles, components, nulls, orderings, probes, scans
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.manifolds import design
from caseback.studies.manifolds.design import BASE, NUMBERS, OrderedSet
from caseback.studies.study import Analysis

Layouts = dict[int, tuple[np.ndarray, np.ndarray]]
Result = tuple[Measurement, dict[str, Any]]


def analyse(setup: Setup) -> Analysis:
    sets = design.checked(setup.stimuli)
    measurements, tables = {}, {}
    for id, claim in setup.claims.items():
        name = claim.subject or NUMBERS
        model, twin = (design.layouts(name, setup.captures[side]) for side in ("manifolds", "manifolds.twin"))
        model = {depth: layout for depth, layout in model.items() if depth in twin}
        twin = {depth: twin[depth] for depth in model}
        rng = setup.rng(f"relabelings {name}")
        found: dict[str, Any] = {}
        if not model:
            reason = "At no depth do both the model and its twin tell these words apart."
            measurements[id] = Measurement(n=len(sets[name].words), untestable=reason)
        elif name == NUMBERS:
            measurements[id], found = _numbers(claim, model, twin, rng)
        else:
            measurements[id], found = _ordered_set(claim, sets[name], model, twin, rng)
        tables[name] = found | {"id": id, "set": sets[name]}
    return Analysis(measurements, {"numbers": tables.pop(NUMBERS, None), "sets": tables})


def order_scores(shown: np.ndarray, orders: np.ndarray, ring: bool) -> np.ndarray:
    """[relabeling], for points [word, component] on components that were fitted elsewhere."""
    return orderings.ring_scores(shown[:, :2], orders) if ring else orderings.line_scores(shown[:, 0], orders)


def decade_orders(rng: np.random.Generator) -> np.ndarray:
    """[relabeling, number]: values with whole decades reordered, so that shared digits stay in the null."""
    return (BASE * nulls.relabelings(BASE, rng)[:, :, None] + np.arange(BASE)).reshape(-1, BASE**2)


def _ordered_set(
    claim: Claim, own: OrderedSet, model: Layouts, twin: Layouts, rng: np.random.Generator
) -> Result:
    count, ring = len(own.words), own.shape == "ring"
    orders = nulls.relabelings(count, rng, ring)
    if len(orders) < 2:
        reason = f"{count} words make a ring in any order."
        return Measurement(n=count, untestable=reason), {"planes": _planes(model, ring), "depth": max(model)}
    scores, twin_scores = (
        np.column_stack([order_scores(shown, orders, ring) for _, shown in side.values()])
        for side in (model, twin)
    )
    measured, tables = _scanned("score", list(model), scores, twin_scores)
    details: dict[str, Any] = {"ring": ring and circles.is_ring(model[tables["depth"]][1]), "cyclic": ring}
    if not ring:
        places, ridge = np.arange(count), claim.parameters["ridge"]
        fits = {
            depth: probes.r_squared(probes.held_out_predictions(*layout, places, places, ridge), places)
            for depth, layout in model.items()
        }
        best = max(fits, key=fits.__getitem__)
        details |= {"r2": fits[tables["depth"]], "best_r2": fits[best], "best_r2_depth": best}
        tables["scores"] = pd.concat([tables["scores"], _curves(list(model), {"held-out R²": fits.values()})])
    measured = replace(measured, n=count, details={**measured.details, **details})
    if len(orders) < 1 / ALPHA:
        reason = f"{count} words make only {len(orders)} distinct {own.shape}s, so p cannot reach {ALPHA}."
        measured = replace(measured, untestable=reason)
    return measured, tables | {"planes": _planes(model, ring)}


def _numbers(claim: Claim, model: Layouts, twin: Layouts, rng: np.random.Generator) -> Result:
    orders, depths, ridge = decade_orders(rng), list(model), claim.parameters["ridge"]
    values = orders[0]
    tens, units = np.divmod(values, BASE)

    def read(layout: tuple[np.ndarray, np.ndarray], targets: np.ndarray) -> np.ndarray:
        return probes.held_out_predictions(*layout, tens, targets, ridge)

    scores, twin_scores = (
        np.column_stack([probes.r_squared(read(layout, orders), orders) for layout in side.values()])
        for side in (model, twin)
    )
    measured, tables = _scanned("r2", depths, scores, twin_scores, scans.LOG_ERROR)
    reached = dict(zip(depths, scores[0], strict=True))
    built = next((depth for depth in depths if claim.criteria["r2"].met_by(reached[depth])), None)
    shown = [points for _, points in model.values()]
    digits = {
        name: [(probes.left_out_guesses(points, digit[None]) == digit).mean() for points in shown]
        for name, digit in (("units digit", units), ("tens digit", tens))
    }
    along = [order_scores(points, values[None], ring=False)[0] for points in shown]
    tables |= {
        "planes": _planes(model, ring=False),
        "chance": 1 / BASE,
        "read": {depth: read(layout, values) for depth, layout in model.items()},
        "digits": _curves(depths, digits | {"order along the first component": along}),
        "periods": pd.concat(_periods(points).assign(depth=depth) for depth, (_, points) in model.items()),
    }
    details = {**measured.details, "built": built, "embedding_r2": reached.get(0)}
    return replace(measured, n=len(values), details=details), tables


def _scanned(
    criterion: str,
    depths: list[int],
    scores: np.ndarray,
    twin_scores: np.ndarray,
    scale: scans.Scale = scans.PLAIN,
) -> Result:
    scan = scans.scan(scores, twin_scores, ALPHA, scale)
    holds, ordered = (np.array(depths)[beaten].tolist() for beaten in (scan.holds, scan.ordered))
    details = {
        "twin": twin_scores[0, scan.chosen],
        "shuffled": scan.controls["relabelings"].null,
        "depths": len(depths),
        "holding": len(holds),
        "first": min(holds, default=None),
        "first_ordered": min(ordered, default=None),
        "least_p": 1 / len(scores),
    }
    curves = {"model": scores[0], "untrained twin": twin_scores[0], "needed to beat other orders": scan.bar}
    depth, estimates = depths[scan.chosen], {criterion: Estimate(scores[0, scan.chosen])}
    tables = {"depth": depth, "scores": _curves(depths, curves)}
    return Measurement(estimates, scan.controls, depth=depth, details=details), tables


def _planes(layouts: Layouts, ring: bool) -> dict[int, np.ndarray]:
    planes = np.array([shown[:, :2] for _, shown in layouts.values()])
    return dict(zip(layouts, components.steadied(planes, turn=ring), strict=True))


def _periods(points: np.ndarray) -> pd.DataFrame:
    whole, rest = orderings.period_shares(points), orderings.period_shares(points, without=BASE)
    return pd.DataFrame(
        {"period": len(points) / np.arange(1, len(whole) + 1), "before": whole, "after": rest}
    )


def _curves(depths: list[int], curves: dict[str, Any]) -> pd.DataFrame:
    rows = [(name, *point) for name, curve in curves.items() for point in zip(depths, curve, strict=True)]
    return pd.DataFrame(rows, columns=["series", "depth", "value"])

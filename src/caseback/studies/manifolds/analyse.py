"""How well each set keeps its order on held-out sentences, against other orders and the untrained twin."""

from dataclasses import replace

import numpy as np
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim
from caseback.claims.retrial import Retrial
from caseback.claims.verdict import ALPHA
from caseback.maths import circles, intervals, nulls, orderings, probes, scans
from caseback.maths.intervals import Estimate, Interval
from caseback.store.setup import Setup
from caseback.studies.manifolds import design, tables
from caseback.studies.manifolds.design import BASE, NUMBERS, Layout, Score
from caseback.studies.manifolds.tables import NumberLine, SetTables, Tables
from caseback.studies.study import Analysis

Layouts = dict[int, Layout]  # by depth
_FEWEST_ORDERS = 100  # With fewer, a few lucky ones among all the depths would already put p above 0.05.


def analyse(setup: Setup) -> Analysis[Tables]:
    """Measures each set's claim at the depths where both the model and its twin tell its words apart."""
    sets = design.checked(setup.stimuli)
    measurements, shown = {}, {}
    for id, claim in setup.claims.items():
        name = claim.subject or NUMBERS
        model, twin = (design.layouts(name, setup.captures[side]) for side in ("manifolds", "manifolds.twin"))
        model = {depth: layout for depth, layout in model.items() if depth in twin}
        twin = {depth: twin[depth] for depth in model}
        shown[name] = SetTables(id, sets[name])
        if model:
            shown[name] = replace(shown[name], planes=tables.planes(model, sets[name].shape == "ring"))
            measure = _numbers if name == NUMBERS else _ordered_set
            measurements[id], shown[name] = measure(setup, claim, shown[name], model, twin)
        else:
            reason = "At no depth do both the model and its twin tell these words apart."
            measurements[id] = Measurement(n=len(sets[name].words), untestable=reason)
    numbers = shown.pop(NUMBERS, None)
    return Analysis(measurements, Tables(shown, numbers, setup.captures["manifolds"]))


def order_scores(layout: Layout, orders: np.ndarray, score: Score, ridge: float) -> np.ndarray:
    """[relabeling]. A read-out's is the R² of each left-out word's place, and is refitted for each."""
    if score == "ring":
        return orderings.ring_scores(layout.shown[:, :2], orders)
    if score == "component":
        return orderings.line_scores(layout.shown[:, 0], orders)
    return probes.r_squared(probes.held_out_predictions(*layout, orders[0], orders, ridge), orders)


def scale_of(score: Score) -> scans.Scale:
    """The scale on which depths are compared."""
    return scans.LOG_ERROR if score == "read-out" else scans.PLAIN


def orders_for(
    count: int, ring: bool, kinds: np.ndarray | None, rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """[relabeling, word], and whether they are an exact null. `kinds` is from `design.length_kinds`.

    To an untrained model, words that share no token differ only in length, which moves their last token.
    """
    if kinds is not None and kinds.any():
        orders = nulls.relabelings_within(kinds, rng)
        if len(orders) >= _FEWEST_ORDERS:
            return orders, True
    return nulls.relabelings(count, rng, ring), kinds is not None and not kinds.any()


def decade_orders(rng: np.random.Generator) -> np.ndarray:
    """[relabeling, number]: values with whole decades reordered, so that shared digits stay in the null."""
    return (BASE * nulls.relabelings(BASE, rng)[:, :, None] + np.arange(BASE)).reshape(-1, BASE**2)


def number_line(captured: xr.Dataset, depth: int, ridge: float) -> Estimate:
    """The numbers' R² at `depth`. They are all the numbers there are, so its interval counts the carriers."""
    values = np.arange(BASE**2)

    def r_squared(layout: Layout) -> float:
        read = probes.held_out_predictions(layout.fitted, layout.shown, values // BASE, values, ridge)
        return float(probes.r_squared(read, values))

    whole = r_squared(design.layout(NUMBERS, captured, depth))
    left_out = [r_squared(layout) for layout in design.without_each_carrier(NUMBERS, captured, depth)]
    if not left_out:
        return Estimate(whole, items=captured.sizes[f"carrier.{NUMBERS}"])
    estimate = intervals.jackknife(whole, left_out)
    return replace(estimate, interval=_at_most_1(estimate.interval), bounds=_at_most_1(estimate.bounds))


def _at_most_1(ends: Interval | None) -> Interval | None:
    return None if ends is None else (ends[0], min(ends[1], 1))


def _ordered_set(
    setup: Setup, claim: Claim, shown: SetTables, model: Layouts, twin: Layouts
) -> tuple[Measurement, SetTables]:
    count, ring, ridge = len(shown.set.words), shown.set.shape == "ring", claim.parameters["ridge"]
    kinds = design.length_kinds(str(claim.subject), setup.captures["manifolds"])
    orders, exact = orders_for(count, ring, kinds, setup.rng(f"relabelings {claim.subject}"))
    if len(orders) < 2:
        reason = f"{count} words make a ring in any order."
        return Measurement(n=count, untestable=reason), replace(shown, depth=max(model))
    scores, twin_scores = (
        np.column_stack([order_scores(layout, orders, shown.set.score, ridge) for layout in side.values()])
        for side in (model, twin)
    )
    scale = scale_of(shown.set.score)
    measured, shown = _scanned("score", shown, scores, twin_scores, scale, shared=not exact)
    is_ring = ring and circles.is_ring(model[shown.depth].shown)
    details = {**measured.details, "ring": is_ring, "cyclic": ring, "exact": exact}
    if not ring:
        along, fits = (
            {depth: order_scores(layout, orders[:1], score, ridge)[0] for depth, layout in model.items()}
            for score in ("component", "read-out")
        )
        best = max(fits, key=lambda depth: fits[depth])
        details |= {"along": along[shown.depth], "r2": fits[shown.depth]}
        details |= {"best_r2": fits[best], "best_r2_depth": best}
        readings = {"held-out R²": fits.values(), "order along the first component": along.values()}
        shown = replace(shown, fits=tables.by_depth(list(model), readings))
    measured = replace(measured, n=count, details=details)
    if len(orders) < 1 / ALPHA:
        distinct = f"{len(orders)} distinct {shown.set.shape}s"
        reason = f"{count} words make only {distinct}, so p cannot reach {ALPHA}."
        measured = replace(measured, untestable=reason)
    return measured, shown


def _numbers(
    setup: Setup, claim: Claim, shown: SetTables, model: Layouts, twin: Layouts
) -> tuple[Measurement, SetTables]:
    orders = decade_orders(setup.rng(f"relabelings {NUMBERS}"))
    captured, depths, ridge = setup.captures["manifolds"], list(model), claim.parameters["ridge"]
    values = orders[0]
    tens, units = np.divmod(values, BASE)

    def read(layout: Layout, targets: np.ndarray) -> np.ndarray:
        return probes.held_out_predictions(layout.fitted, layout.shown, tens, targets, ridge)

    scores, twin_scores = (
        np.column_stack([probes.r_squared(read(layout, orders), orders) for layout in side.values()])
        for side in (model, twin)
    )
    measured, shown = _scanned("r2", shown, scores, twin_scores, scans.LOG_ERROR)
    reached = dict(zip(depths, scores[0], strict=True))
    built = next((depth for depth in depths if claim.criteria["r2"].met_by(reached[depth])), None)
    points = [layout.shown for layout in model.values()]
    digits = {
        name: [(probes.left_out_guesses(at_depth, digit[None]) == digit).mean() for at_depth in points]
        for name, digit in (("units digit", units), ("tens digit", tens))
    }
    along = [order_scores(layout, values[None], "component", ridge)[0] for layout in model.values()]
    line = NumberLine(
        read={depth: read(layout, values) for depth, layout in model.items()},
        digits=tables.by_depth(depths, digits | {"order along the first component": along}),
        periods=tables.periods(model),
        ridge=ridge,
    )
    details = {**measured.details, "built": built, "embedding_r2": reached.get(0)}
    for key, side in (("singly", model), ("twin_singly", twin)):
        details[key] = order_scores(side[shown.depth], values[None], "read-out", ridge)[0]
    carriers, judged = np.arange(captured.sizes[f"carrier.{NUMBERS}"]), shown.depth

    def estimate(kept: np.ndarray) -> dict[str, Estimate]:
        return {"r2": number_line(captured.isel({f"carrier.{NUMBERS}": kept}), judged, ridge)}

    measured = replace(
        measured,
        estimates=estimate(carriers),
        n=len(carriers),
        details=details,
        retrial=Retrial(estimate, carriers),
        most={"manifolds.settings.number_carriers": len(shown.set.carriers)},
    )
    return measured, replace(shown, line=line)


def _scanned(
    criterion: str,
    shown: SetTables,
    scores: np.ndarray,
    twin_scores: np.ndarray,
    scale: scans.Scale,
    shared: bool = True,
) -> tuple[Measurement, SetTables]:
    """The best depth of `shown`, which gains its curves. Both sets of scores are [relabeling, depth]."""
    depths = list(shown.planes)
    scan = scans.scan(scores, twin_scores, ALPHA, scale, shared)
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
    curves = {
        "model": scores[0],
        "untrained twin": twin_scores[0],
        "needed to beat other orders": scan.bar,
    }
    if shared:  # Otherwise it is the twin's own score.
        curves["needed to beat the twin"] = scan.twin_bar
    depth, estimates = depths[scan.chosen], {criterion: Estimate(scores[0, scan.chosen])}
    measured = Measurement(estimates, scan.controls, depth=depth, details=details)
    return measured, replace(shown, depth=depth, scores=tables.by_depth(depths, curves).dropna(), holds=holds)

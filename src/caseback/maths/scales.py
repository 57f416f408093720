"""Which of a line, a log scale, a ring, a helix and a plane best predicts held-out items from their values.

The first three have two free directions each, so none wins by its size. `grams` are as in `shapes`.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from caseback.maths import closure, nulls, shapes
from caseback.maths.shapes import ALPHA, Arrangement, bent, components, is_beaten, waves

SIZES = range(6, 501)
_FEWEST_VALUES, _LARGEST = 3, 1e100
_COMPONENTS = (4, 32)  # a quarter as many as items, within these. The rest are mostly each item's own.
_FOLDS = 8
_FINE = 10  # periods that are tried for each further turn over the whole range
_PEAK = 2  # times the power on either side. A line that wanders has power at every long period, but no peak.
_MOST_PERIODS = 4
_MARGIN = 0.02  # of the variance, by which a log scale must lead. Over a narrow range it is the line.
_RICHER = ("cycles", "helix", "plane")


def fault(values: np.ndarray) -> str | None:
    """Why `values` [item, 1 or 2] cannot tell one shape from another, if they cannot."""
    if min(len(np.unique(column)) for column in values.T) < _FEWEST_VALUES:
        return f"The words have under {_FEWEST_VALUES} different values. Give more, or leave the values out."
    if abs(values).max() > _LARGEST:
        return f"A value is beyond {_LARGEST:g}. Give them in a larger unit."
    return None


def arrangement(
    grams: np.ndarray, values: np.ndarray, rng: np.random.Generator, draws: int = 199
) -> Arrangement:
    """The shape of items with `values` [item, 1 or 2]. Its null is the same search, with them shuffled."""
    count, by_depth = len(values), grams.mean(0)
    points = components(by_depth.mean(0), int(np.clip(count // 4, *_COMPONENTS)))
    splits = np.array_split(rng.permutation(count), min(_FOLDS, count))
    folds = [_Fold(values, np.setdiff1d(np.arange(count), held_out)) for held_out in splits]
    errors = _errors(folds, points)
    scores = _explained(errors)
    best = max(scores.values())
    null = np.array([max(_explained(_errors(folds, rng.permutation(points))).values()) for _ in range(draws)])
    test = replace(nulls.against_draws(best, null), cleared=best > 0)
    winner, whole = _winner(errors), _Fold(values, np.arange(count))
    designs, periods = whole.designs(points)
    if winner not in designs:  # Its periods were found in some folds, and do not stand in the whole.
        winner = _winner({name: errors[name] for name in ("mean", *designs)})
    if (
        winner.startswith("line")
        and periods
        and _closes(by_depth.mean(0), values[:, 0], periods["ring"][0], rng)
    ):
        winner = "ring"
    curve = designs[winner]
    predict = sum(fold.predictor(curve) for fold in folds)
    flat = sum(fold.predictor(curve[:, :0]) for fold in folds)
    left, total = (
        ((np.eye(count) - rule) @ by_depth * (np.eye(count) - rule)).sum((1, 2)) for rule in (predict, flat)
    )
    fits = (total - left) / total.clip(1e-12)
    shape = _shape(winner) if is_beaten(test) else "none"
    if shape == "none":
        curve, winner = curve[:, :0], shape
    order = np.argsort(values[:, int(winner.endswith("second"))], kind="stable")
    bar = max(float(np.quantile(null, 1 - ALPHA)), 0)
    found = tuple(float(f"{period:.3g}") for period in periods.get(winner, ()))
    scores = {_shape(name): scores[name] for name in sorted(scores, key=scores.__getitem__)} | {
        "values": best
    }
    return Arrangement(
        shape, order, curve - curve.mean(0), fits, bar, scores, {"values": test}, null, periods=found
    )


def _closes(gram: np.ndarray, values: np.ndarray, period: float, rng: np.random.Generator) -> bool:
    """Whether a few even steps make one turn and pass the test of closure, which is the keener."""
    order = np.argsort(values)
    steps = np.diff(values[order])
    if len(values) not in shapes.SIZES or period <= steps.sum() or not np.allclose(steps / steps.mean(), 1):
        return False
    return is_beaten(closure.closure(shapes.squared_distances(gram)[np.ix_(order, order)], rng)[1])


def _shape(name: str) -> str:
    return "ring" if name == "cycles" else name.split()[0]


class _Fold:
    """Fits to the items `seen`, and finds periods in those alone."""

    def __init__(self, values: np.ndarray, seen: np.ndarray) -> None:
        self.values, self.seen = values, seen
        self.unseen = np.setdiff1d(np.arange(len(values)), seen)
        self.fixed = {}
        for column, suffix in zip(values.T, ("", " of the second"), strict=False):
            self.fixed[f"line{suffix}"] = bent(column)
            self.fixed[f"line in an arc{suffix}"] = waves(column, np.ptp(column) / closure.WIDEST_ARC)
            if column.min() > 0:
                self.fixed[f"log{suffix}"] = bent(np.log(column))
        if values.shape[1] == 2:
            self.fixed["plane"] = np.hstack([bent(column) for column in values.T])
            return
        distinct = np.unique(values)
        step = np.median(np.diff(distinct))
        # A ring closes, so the longest period is one turn over all the values.
        span = np.ptp(distinct) + step
        most = max(min(span / step / 2, len(distinct)), 1)
        turns = np.arange(_FINE, round(most * _FINE) + 1) / _FINE
        # A period just over two steps holds all that two steps do, and a direction of noise besides.
        self.turns = turns[(turns <= turns[-1] - 0.5) | (turns == turns[-1])]
        self.periods = span / self.turns
        tried, smooth = waves(values[seen, 0], self.periods), bent(values[:, 0], 3)[seen]
        self.scans = np.stack([_axes_beyond(tried, smooth[:, :0]), _axes_beyond(tried, smooth)])

    def designs(self, points: np.ndarray) -> tuple[dict[str, np.ndarray], dict[str, tuple[float, ...]]]:
        """By shape, the places [item, axis] of all the items, and the periods."""
        if self.values.shape[1] == 2:
            return self.fixed, {}
        along = self.scans.reshape(-1, len(self.seen)) @ points[self.seen]
        power, beyond_line = np.square(along).reshape(2, len(self.periods), -1).sum(-1)
        periods: dict[str, tuple[float, ...]] = {"ring": (float(self.periods[power.argmax()]),)}
        if peaks := tuple(self.periods[self._peaks(beyond_line)].tolist()):
            periods |= {"cycles": peaks, "helix": peaks}
        designs = {
            name: np.hstack(list(waves(self.values[:, 0], np.array(found))))
            for name, found in periods.items()
        }
        if peaks:
            designs["helix"] = np.hstack([self.fixed["line"], designs["helix"]])
        return self.fixed | designs, periods

    def _peaks(self, power: np.ndarray) -> np.ndarray:
        """The strongest periods that make two turns or more, and stand out from those a turn or two away."""
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(power, 2 * _FINE, "reflect"), 4 * _FINE + 1)
        beside = np.maximum(windows[:, : _FINE + 1].mean(1), windows[:, -_FINE - 1 :].mean(1))
        beside = np.maximum(beside, _PEAK * np.median(power))  # Among many periods, noise has peaks too.
        is_highest = power >= windows[:, _FINE:-_FINE].max(1)
        found = np.flatnonzero(is_highest & (power > _PEAK * beside) & (self.turns >= 2))
        return found[np.argsort(-power[found])][:_MOST_PERIODS]

    def weights(self, design: np.ndarray) -> np.ndarray:
        """[unseen, seen]: least squares, with a mean."""
        design = np.column_stack([np.ones(len(design)), design])
        return design[self.unseen] @ np.linalg.pinv(design[self.seen], rtol=1e-6)

    def predictor(self, design: np.ndarray) -> np.ndarray:
        """[item, item]: those weights, with zeros for the rest."""
        whole = np.zeros((len(design), len(design)))
        whole[np.ix_(self.unseen, self.seen)] = self.weights(design)
        return whole


def _axes_beyond(tried: np.ndarray, known: np.ndarray) -> np.ndarray:
    """[period, 2, item]: unit axes of what `tried` [period, item, 2] adds to a mean and to `known`."""
    known = np.column_stack([np.ones(len(known)), known])
    axes, sizes, _ = np.linalg.svd(tried - known @ (np.linalg.pinv(known) @ tried), full_matrices=False)
    return (axes * (sizes > 1e-6)[:, None]).swapaxes(1, 2)


def _errors(folds: list[_Fold], points: np.ndarray) -> dict[str, np.ndarray]:
    """By shape, each item's squared error when it is held out. "mean" is that of no shape."""
    errors: dict[str, np.ndarray] = {}
    for fold in folds:
        designs = {"mean": points[:, :0], **fold.designs(points)[0]}
        if "ring" in designs:  # With no peak, a helix is its line.
            designs = {"cycles": designs["mean"], "helix": designs["line"]} | designs
        for name, design in designs.items():
            missed = points[fold.unseen] - fold.weights(design) @ points[fold.seen]
            errors.setdefault(name, np.empty(len(points)))[fold.unseen] = np.square(missed).sum(1)
    return errors


def _explained(errors: dict[str, np.ndarray]) -> dict[str, float]:
    total = errors["mean"].sum()
    return {
        name: float((total - own.sum()) / max(total, 1e-12)) for name, own in errors.items() if name != "mean"
    }


def _winner(errors: dict[str, np.ndarray]) -> str:
    """The best of the simple shapes, unless a richer one is clearly better, item by item."""

    def beats(name: str, other: str) -> bool:
        gains = errors[other] - errors[name]
        return bool(
            gains.mean() > special.stdtrit(len(gains) - 1, 1 - ALPHA) * gains.std(ddof=1) / len(gains) ** 0.5
        )

    fits = _explained(errors)
    simple = {
        name: fit - _MARGIN * name.startswith("log") for name, fit in fits.items() if name not in _RICHER
    }
    winner = max(simple, key=simple.__getitem__)
    for name in _RICHER:
        if name in fits and fits[name] > fits[winner] and (beats(name, winner) or fits[winner] <= 0):
            winner = name
    # Several periods with no line along them are a ring that has harmonics.
    return "cycles" if winner == "helix" and not beats("helix", "cycles") else winner

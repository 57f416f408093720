"""Simulated states of words, measured as in manifolds and concepts.

`effect` is the share of the model's variance that is planted structure. The twin has none. `tokens` [word]
gives both sides the same shared tokens, each with its own random embeddings.
"""

import numpy as np

from calibration import noise, plans
from caseback.claims.findings import Measurement
from caseback.claims.verdict import ALPHA
from caseback.maths import intervals, nulls, probes, scans
from caseback.maths.intervals import Estimate
from caseback.studies.concepts.analyse import guesses
from caseback.studies.manifolds import design
from caseback.studies.manifolds.analyse import decade_orders, order_scores, orders_for, scale_of

DEPTHS, CARRIERS = 13, 6
# Probes are refitted for each relabeling, so they get fewer of them, and the numbers fewer depths.
PROBE_RELABELINGS, NUMBER_DEPTHS = 100, 3
FAMILIES, MEMBERS, UNSEEN = 15, 12, 4


def ordered_set(
    rng: np.random.Generator,
    effect: float,
    count: int,
    ring: bool,
    tokens: np.ndarray | None = None,
    longer: int = 0,
    line: design.Score = "component",
) -> Measurement:
    """A ring or a line of `count` words, looked for at every depth.

    The last few may be `longer` in tokens, which sets them apart from the rest on both sides.
    """
    kinds = (np.arange(count) >= count - longer).astype(int)
    orders, exact = orders_for(count, ring, kinds if tokens is None else None, rng)
    layout = noise.ring(count) if ring else np.arange(count)[:, None]
    score, ridge = "ring" if ring else line, plans.claim("manifolds.size").parameters["ridge"]
    model, twin = (
        np.column_stack([order_scores(halves, orders, score, ridge) for halves in _layouts(side)])
        for side in _sides(rng, effect, layout, CARRIERS, DEPTHS, kinds if longer else tokens)
    )
    return _scanned("score", model, twin, scale_of(score), shared=not exact)


def numbers(rng: np.random.Generator, effect: float) -> Measurement:
    """Each number is two digits, and both sides have a random state for each digit in each place."""
    orders = decade_orders(rng)[:PROBE_RELABELINGS]
    tens, units = np.divmod(orders[0], design.BASE)
    ridge = plans.claim("manifolds.numbers").parameters["ridge"]

    def scores(share: float) -> np.ndarray:
        first, second = (noise.states(rng, 2, 100, NUMBER_DEPTHS, digits) for digits in (tens, units))
        states = noise.mixed(noise.embedded(rng, orders[0, :, None]), noise.mixed(first, second, 0.5), share)
        read = (probes.held_out_predictions(*layout, tens, orders, ridge) for layout in _layouts(states))
        return np.column_stack([probes.r_squared(predictions, orders) for predictions in read])

    return _scanned("r2", scores(effect), scores(0), scans.LOG_ERROR)


def families(rng: np.random.Generator, effect: float, portable: bool, shared: float = 0) -> Measurement:
    """`shared` is the share of both sides' variance that comes from a token which a family has in common."""
    labels, unseen = family_labels()
    shuffled = labels[~unseen][nulls.relabelings(FAMILIES * MEMBERS, rng)[:PROBE_RELABELINGS]]
    truth = labels[unseen] if portable else shuffled
    model, twin = (
        guesses(family_points(rng, family_means(rng), share), unseen, shuffled, portable) == truth
        for share in (shared + effect, shared)
    )
    controls = {
        "relabelings": nulls.against_relabelings(model.mean(1)),
        "twin": nulls.against_twin(model.mean(1), twin.mean(1)),
    }
    return Measurement({"accuracy": intervals.proportion(model[0])}, controls)


def family_labels() -> tuple[np.ndarray, np.ndarray]:
    """[word]: its family, and whether it is unseen."""
    labels, member = np.divmod(np.arange(FAMILIES * (MEMBERS + UNSEEN)), MEMBERS + UNSEEN)
    return labels, member >= MEMBERS


def family_means(rng: np.random.Generator) -> np.ndarray:
    """[family, width]: a random centre for each family."""
    return rng.normal(size=(FAMILIES, noise.WIDTH))


def family_points(rng: np.random.Generator, means: np.ndarray, share: float) -> np.ndarray:
    """[word, width], with `share` of the variance from the families' `means`."""
    centres = means[family_labels()[0]]
    return noise.mixed(centres, rng.normal(size=centres.shape), share) * noise.SPREADS


def _sides(
    rng: np.random.Generator,
    effect: float,
    layout: np.ndarray,
    templates: int,
    depths: int,
    tokens: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    model, twin = (noise.states(rng, templates, len(layout), depths, tokens) for _ in range(2))
    return noise.mixed(noise.embedded(rng, layout), model, effect), twin


def _layouts(states: np.ndarray) -> list[design.Layout]:
    return list(design.layouts("set", design.stored("set", states)).values())


def _scanned(
    criterion: str, model: np.ndarray, twin: np.ndarray, scale: scans.Scale, shared: bool = True
) -> Measurement:
    scan = scans.scan(model, twin, ALPHA, scale, shared)
    return Measurement({criterion: Estimate(model[0, scan.chosen])}, scan.controls)

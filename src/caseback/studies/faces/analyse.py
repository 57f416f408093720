"""Whether the values lie on a closed ring, at the depth where the model's answer can first be read."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from scipy.spatial.distance import pdist, squareform

from caseback.claims.findings import Measurement
from caseback.claims.verdict import ALPHA
from caseback.clocks import selection, units
from caseback.clocks.face import Face, no_face, with_twins_states
from caseback.clocks.schema import cycles_of
from caseback.maths import circles, closure, intervals, nulls
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.faces.tables import FaceTables, Tables, angles, describe
from caseback.studies.study import Analysis


def analyse(setup: Setup) -> Analysis[Tables]:
    """The claim of each cycle, from the captures `faces` and `faces.twin`."""
    captured, of_twin = setup.captures["faces"], with_twins_states(setup.captures)
    # The values' tokens, as if they were a model with one depth.
    of_embeddings = captured.drop_vars("state").assign(state=captured.embedding.expand_dims("depth", 1))
    measurements = {}
    described: dict[str, FaceTables | None] = {}
    for name, cycle in cycles_of(setup).items():
        id, rng = f"faces.{name}", setup.rng(f"relabelings {name}")
        face, twin, embeddings = (Face.of(side, name) for side in (captured, of_twin, of_embeddings))
        orders, gates = nulls.relabelings(face.count, rng, ring=True), {"plain": face.accuracy}
        depth, by_lens = _depth(face, setup.claims[id].parameters)
        most = dict.fromkeys(setup.claims[id].more, cycle.wordings)
        asked = Measurement(gates=gates, n=units.count(face.table), depth=depth, most=most)
        if obstacle := _obstacle(face, twin, orders, depth):
            measurements[id] = replace(asked, untestable=obstacle)
            described[name] = None
            continue
        estimates, controls = measure(face.means[depth], twin.means[depth], orders, rng)
        if _is_told_apart(face.means[depth], rng):
            estimates["closure"] = over_wordings(estimates["closure"], face, depth)
        details = _of_angles(face, twin, depth, cycle.values) | _of_embeddings(embeddings, orders)
        details |= {
            "twin": controls["twin"].null,
            "even": 2 / (face.count - 1),
            "ring": estimates["closure"].value > 0,
            "least_p": 1 / len(orders),
            "by_lens": by_lens,
        }
        whole = Face.whole(captured, name), Face.whole(of_twin, name)
        described[name] = shown = describe(cycle, face, twin, whole, orders, depth, details["embedded"])
        details |= _tightening(shown, face.blocks)
        measurements[id] = replace(asked, estimates=estimates, controls=controls, details=details)
    return Analysis(measurements, Tables(described))


def measure(
    means: np.ndarray, twin_means: np.ndarray, orders: np.ndarray, rng: np.random.Generator
) -> tuple[dict[str, Estimate], dict[str, nulls.Control]]:
    """The criteria and the controls, for the means [value, width] of the model and of its twin."""
    shares, twin_shares = circles.shares(means, orders), circles.shares(twin_means, orders)
    lead, against_open = closure.closure(_distances(means), rng)
    controls = {
        "relabelings": nulls.against_relabelings(shares),
        "twin": nulls.against_twin(shares, twin_shares),
        "open": against_open,
    }
    return {"share": Estimate(shares[0]), "closure": Estimate(lead)}, controls


def _is_told_apart(means: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether the ring leads, or its ends are shown to lie apart. Only then may the closure have bounds.

    What each value has of its own can put a true ring a little behind an arc, and in every wording alike.
    """
    distances = _distances(means)
    return closure.lead(distances) > 0 or closure.opening(distances, rng).p <= ALPHA


def _distances(means: np.ndarray) -> np.ndarray:
    return squareform(pdist(means, "sqeuclidean"))


def over_wordings(lead: Estimate, face: Face, depth: int) -> Estimate:
    """The closure with bounds, which can refute it, if enough wordings are answered to leave each out."""
    labels = units.labels(face.table)
    if labels.max() + 1 < intervals.FEWEST_ITEMS:
        return lead
    there = Face(face.table, face.states[:, depth : depth + 1])
    left_out = [closure.lead(_distances(there.only(labels != label).means[0])) for label in np.unique(labels)]
    return intervals.jackknife(lead.value, left_out)


def _depth(face: Face, rule: Mapping[str, float]) -> tuple[int, bool]:
    """The depth from which the lens gives most of the answers, and whether that is what chose it.

    The order of the values plays no part, so no control has a search to pay for.
    """
    read = face.table.read_from[face.table.read_from > 0]
    if rule["choose"] and len(read):
        return int(read.quantile(0.5, interpolation="higher")), True
    return selection.usual_depth(face.blocks, rule), False


def _obstacle(face: Face, twin: Face, orders: np.ndarray, depth: int) -> str | None:
    if len(orders) < 2:
        return f"{face.count} values make a ring in any order."
    lacking = (whose for whose, side in (("model", face), ("twin", twin)) if depth not in side.depths)
    return next((no_face(depth, whose) for whose in lacking), None)


def _of_angles(face: Face, twin: Face, depth: int, values: list[str]) -> dict[str, float | None]:
    details = {}
    for whose, side in (("", face), ("twin_", twin)):
        found = angles(side.places[depth], values)
        details[f"{whose}fitted_error"] = found.fitted_error.abs().max()
        details[f"{whose}held_out_error"] = found.held_out_error.abs().mean()
    return details


def _of_embeddings(embeddings: Face, orders: np.ndarray) -> dict[str, float | None]:
    """The two criteria, for the values' tokens before any block."""
    if not embeddings.depths:
        return {"embedded": None, "embedded_closure": None}
    (means,) = embeddings.means
    return {
        "embedded": circles.shares(means, orders[:1])[0],
        "embedded_closure": closure.lead(_distances(means)),
    }


def _tightening(shown: FaceTables, blocks: int) -> dict[str, float | None]:
    """The mean held-out error in the last third of the stack, and before it."""
    of_model = shown.angles[shown.angles.network == "model"]
    errors = of_model.held_out_error.abs().groupby(of_model.depth > 2 * blocks / 3).mean()
    return {"early_error": errors.get(False), "late_error": errors.get(True)}

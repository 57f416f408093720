"""How much of the values' variance lies on a circle, against other orders and the untrained twin."""

from collections.abc import Mapping

import numpy as np

from caseback.claims.findings import Measurement
from caseback.clocks import selection
from caseback.clocks.face import Face, no_face, with_twins_states
from caseback.clocks.schema import cycles_of
from caseback.maths import circles, nulls
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.faces.tables import FaceTables, Tables, angles, describe, judged_half
from caseback.studies.study import Analysis


def analyse(setup: Setup) -> Analysis[Tables]:
    """The claim of each cycle, from the captures `faces` and `faces.twin`."""
    measurements = {}
    described: dict[str, FaceTables | None] = {}
    for name, cycle in cycles_of(setup).items():
        id = f"faces.{name}"
        face, twin = (
            Face.whole(setup.captures["faces"], name),
            Face.whole(with_twins_states(setup.captures), name),
        )
        orders = nulls.relabelings(face.count, setup.rng(f"relabelings {name}"), ring=True)
        measurements[id] = measured = _measured(cycle.values, face, twin, orders, setup.claims[id].parameters)
        if measured.untestable or measured.depth is None:
            described[name] = None
        else:
            described[name] = describe(cycle, face, twin, orders, measured.depth)
    return Analysis(measurements, Tables(described))


def chosen_depths(face: Face, orders: np.ndarray, rule: Mapping[str, float]) -> list[int]:
    """[order]: the depth at which each has its largest share, on the choosing half.

    Both halves have the same values, so a depth that flatters an order on one flatters it on the other. Every
    order therefore makes its own choice, and the true one gains no more by it than the rest.
    """
    choosing = selection.in_half(face.table, selection.CHOOSING)
    shares = {}
    if choosing.any():
        chooser = face.only(choosing)
        shares = {depth: circles.shares(chooser.means[depth], orders) for depth in chooser.depths}
    return [
        selection.chosen_depth({depth: of[order] for depth, of in shares.items()}, face.blocks, rule)
        for order in range(len(orders))
    ]


def _measured(
    values: list[str], whole: Face, whole_twin: Face, orders: np.ndarray, rule: Mapping[str, float]
) -> Measurement:
    count = len(values)
    if len(orders) < 2:
        return Measurement(n=count, untestable=f"{count} values make a ring in any order.")
    depths, twin_depths = (chosen_depths(side, orders, rule) for side in (whole, whole_twin))
    face, twin, depth = judged_half(whole), judged_half(whole_twin), depths[0]
    for whose, side, needed in (("model", face, depths), ("twin", twin, [depth, *twin_depths])):
        if lacking := set(needed) - set(side.depths):
            return Measurement(n=count, depth=depth, untestable=no_face(min(lacking), whose))

    shares, twin_shares = _shares(face, orders, depths), _shares(twin, orders, twin_depths)
    judged, twin_judged = angles(face.means[depth], values), angles(twin.means[depth], values)
    controls = {
        "relabelings": nulls.against_relabelings(shares),
        "twin": nulls.against_twin(shares, twin_shares),
    }
    details = {
        "twin": twin_shares[0],
        "even": 2 / (count - 1),
        "ring": circles.is_ring(face.means[depth]),
        "fitted_error": judged.fitted_error.abs().max(),
        "held_out_error": judged.held_out_error.abs().mean(),
        "twin_fitted_error": twin_judged.fitted_error.abs().max(),
        "twin_held_out_error": twin_judged.held_out_error.abs().mean(),
        "least_p": 1 / len(orders),
    }
    return Measurement({"share": Estimate(shares[0])}, controls, n=count, depth=depth, details=details)


def _shares(face: Face, orders: np.ndarray, depths: list[int]) -> np.ndarray:
    """[order]: each one's share, at its own depth."""
    by_depth = {depth: circles.shares(face.means[depth], orders) for depth in set(depths)}
    return np.array([by_depth[depth][order] for order, depth in enumerate(depths)])

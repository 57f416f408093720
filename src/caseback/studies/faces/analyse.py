"""How much of the values' variance lies on a circle, against other orders and the untrained twin."""

import numpy as np

from caseback.claims.findings import Measurement
from caseback.clocks.face import Face, no_face
from caseback.clocks.schema import cycles_of
from caseback.maths import circles, nulls
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.faces.tables import FaceTables, Tables, angles, describe
from caseback.studies.study import Analysis


def analyse(setup: Setup) -> Analysis[Tables]:
    """The claim of each cycle, from the captures `faces` and `faces.twin`."""
    measurements = {}
    described: dict[str, FaceTables | None] = {}
    for name, cycle in cycles_of(setup).items():
        id = f"faces.{name}"
        face, twin = Face.of(setup.captures["faces"], name), Face.of_twin(setup.captures, name)
        depth = face.judged(setup.claims[id].parameters["depth"])
        orders = nulls.relabelings(face.count, setup.rng(f"relabelings {name}"), ring=True)
        measurements[id] = _measured(cycle.values, face, twin, orders, depth)
        described[name] = None if measurements[id].untestable else describe(cycle, face, twin, orders, depth)
    return Analysis(measurements, Tables(described))


def _measured(values: list[str], face: Face, twin: Face, orders: np.ndarray, depth: int) -> Measurement:
    count = len(values)
    if len(orders) < 2:
        return Measurement(n=count, untestable=f"{count} values make a ring in any order.")
    for whose, own in (("model", face), ("twin", twin)):
        if depth not in own.depths:
            return Measurement(n=count, depth=depth, untestable=no_face(depth, whose))

    shares, twin_shares = circles.shares(face.means[depth], orders), circles.shares(twin.means[depth], orders)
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

"""How much of the values' variance lies on a circle, against other orders and the untrained twin."""

from typing import Any

import numpy as np
import pandas as pd

from caseback.claims.findings import Measurement
from caseback.clocks.face import Face
from caseback.maths import circles, nulls
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.study import Analysis


def analyse(setup: Setup) -> Analysis:
    captured = setup.captures["faces"]
    untrained = captured.assign(state=setup.captures["faces.twin"].state)
    measurements, faces = {}, {}
    for id, claim in setup.claims.items():
        assert claim.subject is not None
        face, twin = Face.of(captured, claim.subject), Face.of(untrained, claim.subject)
        depth = face.judged(claim.parameters["depth"])
        measurements[id], faces[claim.subject] = _measured(setup, claim.subject, face, twin, depth)
    return Analysis(measurements, {"faces": faces})


def _measured(
    setup: Setup, name: str, face: Face, twin: Face, depth: int
) -> tuple[Measurement, dict[str, Any]]:
    cycle = setup.stimuli["cycles"][name]
    count = len(cycle["values"])
    orders = nulls.relabelings(count, setup.rng(f"relabelings {name}"), ring=True)
    if len(orders) < 2:
        return Measurement(n=count, untestable=f"{count} values make a ring in any order."), {}
    if depth not in face.depths or depth not in twin.depths:
        whose = "model" if depth not in face.depths else "twin"
        reason = f"At depth {depth} the {whose} has the same state for every value, so it has no face."
        return Measurement(n=count, depth=depth, untestable=reason), {}

    shares, twin_shares = ({d: circles.shares(f.means[d], orders) for d in f.depths} for f in (face, twin))
    curves = {
        "model": {d: own[0] for d, own in shares.items()},
        "untrained twin": {d: own[0] for d, own in twin_shares.items()},
        "other orders, 95th percentile": {d: np.quantile(own[1:], 0.95) for d, own in shares.items()},
    }
    angles = pd.concat(
        _angles(own.means[d], cycle["values"]).assign(network=network, depth=d)
        for network, own in (("model", face), ("untrained twin", twin))
        for d in own.depths
    )
    judged, twin_judged = (_angles(own.means[depth], cycle["values"]) for own in (face, twin))
    details = {
        "twin": twin_shares[depth][0],
        "even": 2 / (count - 1),
        "ring": circles.is_ring(face.means[depth]),
        "fitted_error": judged.fitted_error.abs().max(),
        "held_out_error": judged.held_out_error.abs().mean(),
        "twin_fitted_error": twin_judged.fitted_error.abs().max(),
        "twin_held_out_error": twin_judged.held_out_error.abs().mean(),
        "least_p": 1 / len(orders),
    }
    tables = {
        "depth": depth,
        "angles": angles,
        "shares": pd.DataFrame(
            [(series, d, share) for series, curve in curves.items() for d, share in curve.items()],
            columns=["series", "depth", "share"],
        ),
        "formats": [
            {"line": form["line"], "accuracy": face.table.correct[face.table["format"] == index].mean()}
            | {"model": _share(face, index, depth), "twin": _share(twin, index, depth)}
            for index, form in enumerate(cycle["formats"])
        ],
    }
    controls = {
        "relabelings": nulls.against_relabelings(shares[depth]),
        "twin": nulls.against_twin(shares[depth], twin_shares[depth]),
    }
    estimates = {"share": Estimate(shares[depth][0])}
    return Measurement(estimates, controls, n=count, depth=depth, details=details), tables


def _share(face: Face, format: int, depth: int) -> float | None:
    """For the prompts of one format alone."""
    own = (face.table["format"] == format).to_numpy()
    alone = Face(face.table[own], face.states[own, depth : depth + 1])
    true_order = np.arange(alone.means.shape[1])[None]
    return float(circles.shares(alone.means[0], true_order)[0]) if alone.depths else None


def _angles(means: np.ndarray, values: list[str]) -> pd.DataFrame:
    """In degrees."""
    ideal = circles.ideal_angles(len(values))
    radians = {
        "ideal": ideal,
        "fitted": circles.fitted_angles(means),
        "held_out": circles.held_out_angles(means),
    }
    radians |= {f"{name}_error": circles.wrap(radians[name] - ideal) for name in ("fitted", "held_out")}
    return pd.DataFrame({"value": values} | {name: np.degrees(angles) for name, angles in radians.items()})

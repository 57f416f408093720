"""How much of the values' variance lies on a circle, against other orders and the untrained twin."""

from typing import Any

import numpy as np
import pandas as pd

from caseback.claims.findings import Measurement
from caseback.maths import circles, nulls
from caseback.maths.intervals import Estimate
from caseback.studies.faces import cycles
from caseback.studies.study import Analysis, Setup


def analyse(setup: Setup) -> Analysis:
    captured, twin = setup.captures["faces"], setup.captures["faces.twin"]
    table = pd.DataFrame({name: captured[name].values for name in (*cycles.TEMPLATE, "start", "correct")})
    measurements, faces = {}, {}
    for id, claim in setup.claims.items():
        assert claim.subject is not None
        own = (table.cycle == claim.subject).to_numpy()
        depth = round(claim.parameters["depth"] * (captured.sizes["depth"] - 1))
        measurements[id], faces[claim.subject] = _face(
            setup, claim.subject, table[own], captured.state.values[own], twin.state.values[own], depth
        )
    return Analysis(measurements, {"faces": faces})


def faces_by_depth(states: np.ndarray, table: pd.DataFrame) -> dict[int, np.ndarray]:
    """The values' means [value, width] at each depth that has a face: one at which they differ."""
    scales = np.linalg.norm(states, axis=-1).mean(0)
    means = cycles.value_means(states, table)
    return {depth: own for depth, own in enumerate(means) if circles.has_variance(own, scales[depth])}


def _face(
    setup: Setup, name: str, table: pd.DataFrame, states: np.ndarray, twin_states: np.ndarray, depth: int
) -> tuple[Measurement, dict[str, Any]]:
    cycle = setup.stimuli["cycles"][name]
    count = len(cycle["values"])
    orders = nulls.relabelings(count, setup.rng(f"relabelings {name}"), ring=True)
    means, twin_means = faces_by_depth(states, table), faces_by_depth(twin_states, table)
    shares, twin_shares = (
        {d: circles.shares(m, orders) for d, m in side.items()} for side in (means, twin_means)
    )
    tables: dict[str, Any] = {"depth": depth, "accuracy": table.correct.mean(), "prompts": len(table)}
    if len(orders) < 2:
        return Measurement(n=count, untestable=f"{count} values make a ring in any order."), tables
    if depth not in means or depth not in twin_means:
        whose = "model" if depth not in means else "twin"
        reason = f"At depth {depth} the {whose} has the same state for every value, so it has no face."
        return Measurement(n=count, depth=depth, untestable=reason), tables

    curves = {
        "model": {d: own[0] for d, own in shares.items()},
        "untrained twin": {d: own[0] for d, own in twin_shares.items()},
        "other orders, 95th percentile": {d: np.quantile(own[1:], 0.95) for d, own in shares.items()},
    }
    angles = pd.concat(_angles(own, cycle["values"]).assign(depth=d) for d, own in means.items())
    judged, twin_angles = angles[angles.depth == depth], _angles(twin_means[depth], cycle["values"])
    details = {
        "twin": twin_shares[depth][0],
        "even": 2 / (count - 1),
        "ring": circles.is_ring(means[depth]),
        "fitted_error": judged.fitted_error.abs().max(),
        "held_out_error": judged.held_out_error.abs().mean(),
        "twin_fitted_error": twin_angles.fitted_error.abs().max(),
        "twin_held_out_error": twin_angles.held_out_error.abs().mean(),
        "least_p": 1 / len(orders),
    }
    tables |= {
        "angles": angles,
        "shares": pd.DataFrame(
            [(series, d, share) for series, curve in curves.items() for d, share in curve.items()],
            columns=["series", "depth", "share"],
        ),
        "formats": [
            {"line": form["line"], "accuracy": table.correct[own].mean()}
            | {
                side: _share(s[own][:, depth : depth + 1], table[own])
                for side, s in (("model", states), ("twin", twin_states))
            }
            for index, form in enumerate(cycle["formats"])
            for own in [(table["format"] == index).to_numpy()]
        ],
    }
    controls = {
        "relabelings": nulls.against_relabelings(shares[depth]),
        "twin": nulls.against_twin(shares[depth], twin_shares[depth]),
    }
    return Measurement(
        {"share": Estimate(shares[depth][0])}, controls, n=count, depth=depth, details=details
    ), tables


def _share(states: np.ndarray, table: pd.DataFrame) -> float | None:
    """For `states` at a single depth."""
    means = faces_by_depth(states, table).get(0)
    return None if means is None else float(circles.shares(means, np.arange(len(means))[None])[0])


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

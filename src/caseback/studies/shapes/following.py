"""How far the output follows a word that is moved along its shape."""

import numpy as np
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.claims.retrial import Retrial
from caseback.maths import clusters, nulls
from caseback.maths.intervals import Estimate

_NO_SHAPE = "These words have no shape to be moved along."


def moves_of(capture: xr.Dataset, use: str) -> xr.Dataset | None:
    """The rows [move] of that entry of the plan, if its words had a shape."""
    if "use" not in capture or not (capture.use == use).any():
        return None
    return capture.drop_dims(["set", "member", "cell", "depth"]).isel(move=(capture.use == use).values)


def followed(moves: xr.Dataset | None) -> Measurement:
    """A move weighs as much as the squared distance that it has to go. The bounds count the words moved."""
    if moves is None:
        return Measurement(untestable=_NO_SHAPE)
    weights, sources = moves.distance**2 + 1e-12, moves.source.values

    def measure(kept: slice | np.ndarray) -> dict[str, Estimate]:
        along = (moves.follows * weights).values
        return {"follows": clusters.ratio(along[kept], weights.values[kept], sources[kept])}

    estimates = measure(slice(None))
    controls = {
        name: nulls.against_draws(estimates["follows"].value, moves[variable].weighted(weights).mean("move"))
        for name, variable in (("random", "control_follows"), ("shuffled", "shuffled_follows"))
    }
    return Measurement(
        estimates,
        controls,
        {"matters": float(moves.changed.mean())},
        n=len(set(sources)),
        depth=int(moves.edited_depth[0]),
        retrial=Retrial(measure, sources, [f"“{prompt}”" for prompt in moves.prompt.values]),
    )

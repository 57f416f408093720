"""A probe's held-out accuracy by depth, beside its controls."""

import pandas as pd
import xarray as xr

from caseback import formats
from caseback.charts import charts
from caseback.charts.plots.kit import Drawing, Look, rows
from caseback.charts.plots.titles import never_along

_NAMES = {"accuracy": "true labels", "control": "shuffled labels"}


def draw(result: xr.Dataset, variable: str | None, look: Look) -> Drawing | None:
    """A curve for the true labels and one for the shuffled, and a line at the commonest label's share."""
    is_probe = set(_NAMES) <= set(result.data_vars) and result.accuracy.dims == ("depth",)
    if not is_probe or variable not in (None, "accuracy"):
        return None
    frame = pd.concat(rows(result[name]).assign(series=series) for name, series in _NAMES.items())
    scale = {"domain": [0, 1]} | look.scale().to_dict()
    chart = charts.curves(frame, "depth", "value", "Held-out accuracy", **scale)
    notes = look.clipped(frame.value)
    if {"prompt", "label", "shuffle"} <= set(result.dims):
        counts = [formats.counted(result.sizes[dim], dim) for dim in ("prompt", "label", "shuffle")]
        notes.append("{} with {}; the control is the mean of {}".format(*counts))
    if "majority" in result:
        chart += charts.guide(y=result.majority.item())
        notes.append(f"Dashed: always giving the commonest label ({formats.percent(result.majority.item())})")
    return Drawing(chart, "Accuracy of a linear probe", notes, unmoved=never_along("accuracy"))

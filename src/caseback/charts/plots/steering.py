"""Steering and projection, beside their controls."""

import altair as alt
import numpy as np
import pandas as pd
import xarray as xr

from caseback.charts import charts
from caseback.charts.plots.kit import FAINT, Drawing, Look, controls_note, rows, shortened, with_menus
from caseback.charts.plots.means import rows_with_mean
from caseback.charts.plots.titles import never_along

_OWN, _CONTROL = "the direction", "controls"


def draw(result: xr.Dataset, variable: str | None, look: Look) -> Drawing | None:
    """The direction's effect in blue, and that of each control in grey."""
    names = set(result.data_vars)
    if variable is None and {"intact", "projected"} <= names:
        return _projection(result, look)
    if not {"log_odds", "control"} <= names:
        return None
    is_one_dose = "dose" in result.coords and "dose" not in result.dims
    is_slope = variable == "slope" or (variable is None and "slope" in names and not is_one_dose)
    if is_slope and result.sizes.get("block", 1) > 1:
        return _curves(
            result.slope, result.control_slope, "block", "Rise in log-odds for each unit of dose", look
        )
    if variable in (None, "log_odds") and {"dose", "block"} & set(result.dims):
        along = "dose" if result.sizes.get("dose", 1) > 1 or "block" not in result.dims else "block"
        return _curves(result.log_odds, result.control, along, "Log-odds", look)
    return None


def _curves(steered: xr.DataArray, control: xr.DataArray, along: str, measure: str, look: Look) -> Drawing:
    others = [dim for dim in steered.dims if dim != along]
    drawn = control if "draw" in control.dims else control.expand_dims("draw").assign_coords(draw=[0])
    # The direction comes last, so that it is drawn on top.
    both = xr.concat(
        [drawn.broadcast_like(steered), steered.drop_vars("draw", errors="ignore").expand_dims(draw=[-1])],
        "draw",
        coords="minimal",
        compat="override",
    )
    frame = rows_with_mean(both, "prompt") if both.sizes.get("prompt", 1) > 1 else rows(both)
    frame["series"] = frame.draw.map(lambda draw: _OWN if draw < 0 else _CONTROL)
    series = [_OWN, _CONTROL]
    lines = charts.chart(frame).mark_line(point={"size": 14})
    chart = lines.encode(
        charts.level_axis(along)
        if along == "block"
        else alt.X("dose:Q", title="Dose", axis=alt.Axis(tickCount=8)),
        alt.Y("value:Q", title=measure, scale=look.scale()),
        alt.Color("series:N", title=None, scale=alt.Scale(domain=series, range=[charts.BLUE, FAINT])),
        alt.Detail("draw:N"),
        tooltip=["series:N", f"{along}:Q", "value:Q"],
    )
    notes = [controls_note(control), *look.clipped(frame.value)]
    return with_menus(
        Drawing(chart, "Adding a direction", notes, unmoved=never_along(str(steered.name))), frame, others
    )


def _projection(result: xr.Dataset, look: Look) -> Drawing:
    """A row for each prompt. A mean would hide a gap that closes from both sides."""
    if "prompt" not in result.dims:
        result = result.expand_dims("prompt" if "prompt" in result.coords else {"prompt": ["all prompts"]})
    labels = {"control": _CONTROL, "intact": "intact", "projected": "projected out"}
    parts = {label: result[name] for name, label in labels.items() if name in result}
    frame = pd.concat(
        [rows(part.broadcast_like(result.projected)).assign(series=label) for label, part in parts.items()]
    )
    frame["prompt"] = shortened(frame.prompt.astype(str))
    series = list(labels.values())
    height = int(np.clip(30 * result.sizes["prompt"], 60, 600))
    chart = charts.chart(frame, height, 420).mark_point(size=90, filled=True, opacity=0.85)
    chart = chart.encode(
        alt.X("value:Q", title="Log-odds", scale=look.scale()),
        alt.Y("prompt:N", title=None, sort=None, axis=alt.Axis(labelLimit=320, labelOverlap=True)),
        alt.Color(
            "series:N", title=None, scale=alt.Scale(domain=series, range=[FAINT, charts.ORANGE, charts.BLUE])
        ),
        alt.Shape(
            "series:N", title=None, scale=alt.Scale(domain=series, range=["circle", "square", "diamond"])
        ),
        tooltip=["prompt:N", "series:N", "value:Q"],
    )
    notes = [*([controls_note(result.control)] if "control" in result else []), *look.clipped(frame.value)]
    others = [dim for dim in result.projected.dims if dim != "prompt"]
    return with_menus(Drawing(chart, "Projecting a direction out", notes), frame, others)

"""How often steered texts show a behaviour, beside their fluency and the controls."""

import altair as alt
import pandas as pd
import xarray as xr

from caseback.charts import charts
from caseback.charts.plots.kit import FAINT, PROJECTED, Drawing, Look, controls_note, rows, with_menus
from caseback.charts.plots.titles import never_along

_SERIES = {
    "control_rate": ("controls", FAINT),
    "fluency": ("fluent", charts.PALETTE[2]),
    "raw_rate": ("behaviour, fluent or not", charts.ORANGE),
    "rate": ("behaviour in fluent text", charts.BLUE),  # It comes last, so that it is drawn on top.
}


def draw(result: xr.Dataset, variable: str | None, look: Look) -> Drawing | None:
    """The rate with its interval at each dose, or with and without the direction."""
    if variable not in (None, "rate") or not {"rate", "low", "high"} <= set(result.data_vars):
        return None
    shown = {name: series for name, series in _SERIES.items() if name in result}
    frame = pd.concat(rows(result[name]).assign(series=series) for name, (series, _) in shown.items())
    ends = rows(result.low).rename(columns={"value": "low"}).assign(high=rows(result.high).value)
    along = next((dim for dim in ("dose", "projected") if dim in result.rate.dims), None)
    if along == "dose":
        across = alt.X("dose:Q", title="Dose", axis=alt.Axis(tickCount=8))
    else:
        frame, ends = (f.assign(column=f[along].map(PROJECTED) if along else "") for f in (frame, ends))
        across = alt.X("column:N", title=None, sort=None, axis=alt.Axis(labelAngle=0))
    names, colours = map(list, zip(*shown.values(), strict=True))
    shares = {"title": "Share of texts", "scale": look.scale() if look.limits else alt.Scale(domain=[0, 1])}
    lines = (
        charts.chart(frame)
        .mark_line(point={"size": 30})
        .encode(
            across,
            alt.Y("value:Q", **shares),
            alt.Color("series:N", title=None, scale=alt.Scale(domain=names, range=colours)),
            alt.Detail("draw:N" if "draw" in frame else "series:N"),
            tooltip=["series:N", "value:Q"],
        )
    )
    bars = charts.chart(ends).mark_rule(color=charts.BLUE, strokeWidth=2, opacity=0.6)
    chart = lines + bars.encode(across, alt.Y("low:Q", **shares), y2="high:Q", tooltip=["low:Q", "high:Q"])
    notes = ["The bars are 95% intervals", *look.clipped(frame.value)]
    notes += [controls_note(result.control_rate)] if "control_rate" in result else []
    drawing = Drawing(chart, "Rate of the behaviour", notes, unmoved=never_along("rate"))
    return with_menus(drawing, frame, [dim for dim in result.rate.dims if dim != along])

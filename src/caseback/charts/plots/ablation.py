"""An ablation beside the intact model and its random controls."""

import altair as alt
import pandas as pd
import xarray as xr

from caseback import formats
from caseback.charts import charts
from caseback.charts.plots.kit import Drawing, Look, rows

_MEASURES = {"logit_diff": "Logit difference", "loss": "Loss (nats)"}
_COLOURS = {"intact": charts.GREY, "chosen": charts.BLUE, "random": "rgba(213,94,0,0.45)"}


def draw(result: xr.Dataset, variable: str | None, look: Look) -> Drawing | None:
    """A bar for each mean over the prompts or pairs, and a dot for each random draw."""
    name = next((name for name in _MEASURES if name in result), None)
    is_ablation = name and {"baseline", "cost"} <= set(result.data_vars) and variable in (None, name)
    is_circuit = "kept" in result.attrs
    if not name or not is_ablation or not (is_circuit or {"control", "set"} <= set(result.variables)):
        return None
    items = [dim for dim in ("pair", "prompt") if dim in result.dims]
    means = result.mean(items)
    if "set" not in means.dims:
        means = means.expand_dims("set")
    frames = [pd.DataFrame({"label": ["intact"], "kind": "intact", "value": float(means.baseline.mean())})]
    for index, removal in enumerate(rows(means[name]).itertuples()):
        label = "circuit" if is_circuit else f"without {removal.set}"
        frames.append(pd.DataFrame({"label": [label], "kind": "chosen", "value": removal.value}))
        if "control" in means:
            drawn = means.control.isel(set=index).values.ravel()
            control = "random circuits" if is_circuit else f"random, in place of {removal.set}"
            frames.append(pd.DataFrame({"label": control, "kind": "random", "value": drawn}))
    frame = pd.concat(frames)
    bars = frame.groupby(["label", "kind"], sort=False, as_index=False).value.mean()
    notes = [f"Mean of {formats.counted(result.sizes[dim], dim)}" for dim in items]
    if "control" in result:
        dots = "Each dot is one draw of" if "draw" in result.dims else "The dot is for"
        notes.append(f"{dots} as many parts at random")
    title = result[name].attrs.get("long_name", _MEASURES[name])
    chart = _bars(bars, frame[frame.kind == "random"], _MEASURES[name], look)
    return Drawing(chart, title, [*notes, *look.clipped(frame.value)])


def _bars(bars: pd.DataFrame, dots: pd.DataFrame, title: str, look: Look) -> alt.LayerChart:
    labels = alt.Y(
        "label:N", title=None, scale=alt.Scale(domain=list(bars.label)), axis=alt.Axis(labelLimit=280)
    )
    places = alt.X("value:Q", title=title, scale=look.scale()), labels
    colours = alt.Color(
        "kind:N", scale=alt.Scale(domain=list(_COLOURS), range=list(_COLOURS.values())), legend=None
    )
    size = 28 * len(bars), look.width or 420
    return alt.layer(
        charts.chart(bars, *size).mark_bar().encode(*places, colours),
        charts.chart(dots, *size).mark_circle(color=charts.INK, size=24, opacity=0.8).encode(*places),
    ).encode(tooltip=["label:N", "value:Q"])

"""One call that draws any method's result. Axes that do not fit on the chart become menus."""

import textwrap
from collections import Counter
from typing import Any

import altair as alt
import numpy as np
import pandas as pd
import xarray as xr

from caseback import formats
from caseback.charts import charts
from caseback.errors import CasebackError

MOST_VALUES = 300_000
# The variable that stands for each method's Dataset. The first that is present is drawn.
_MAIN = ("top_prob", "recovery", "cost", "induction", "log_odds", "norm")
_TITLES = {
    "answer_prob": "Probability of the answer",
    "attention": "Attention",
    "cost": "Rise in loss (nats)",
    "entropy": "Entropy (nats)",
    "log_odds": "Log-odds",
    "logit_diff": "Logit difference",
    "logprob": "Log-probability (nats)",
    "top_prob": "Probability",
}
_SERIES = len(charts.PALETTE)  # lines that colour can tell apart
_LINE = 15  # pixels


def plot(result: xr.Dataset | xr.DataArray, variable: str | None = None) -> Any:
    """An Altair chart of a method's result, or of a selection or mean of one.

    `variable` picks another of a Dataset's variables. A notebook shows the chart; `.save("x.svg")` writes it.
    """
    if isinstance(result, xr.Dataset):
        names = list(map(str, result.data_vars))
        variable = variable or next((name for name in (*_MAIN, *names) if name in names), None)
        if variable not in names:
            raise CasebackError(f"This result has no variable {variable!r}. It has: {', '.join(names)}.")
        if variable == "top_prob" and "top_token" in result and "depth" in result.dims:
            return charts.themed(_lens(result))
        result = result[variable]
    elif not isinstance(result, xr.DataArray):
        raise CasebackError(
            f"plot draws a method's result, or any xarray value, not a {type(result).__name__}."
        )
    if "window" in result.dims:
        result = result.mean("window")
    if "width" in result.dims:
        norms = (result**2).sum("width", skipna=False) ** 0.5
        result = norms.rename(f"norm of the {result.name or 'vector'}")
    if not 0 < result.size <= MOST_VALUES:
        raise CasebackError(
            f"A chart takes from 1 to {MOST_VALUES:,} values, and this has {result.size:,}. "
            "Narrow it with .sel() or .mean()."
        )
    return charts.themed(_draw(result))


def _draw(array: xr.DataArray) -> Any:
    dims, name = list(map(str, array.dims)), str(array.name or "value")
    title = _TITLES.get(name, name.replace("_", " ").capitalize())
    if array.dtype.kind not in "biuf":
        return _texts(array)
    frame = _frame(array.astype(float))
    if frame.empty:
        raise CasebackError(f"There is nothing to draw: every value of {name} is missing.")
    for x, y in (("key", "query"), ("block", "head"), ("block", "position"), ("depth", "position")):
        if x in dims and y in dims:
            return _with_menus(_heat_map(frame, x, y, title), frame, dims, x, y)
    if along := next((dim for dim in ("dose", "direction", "depth", "block") if dim in dims), None):
        others = [dim for dim in dims if dim != along and array.sizes[dim] <= _SERIES]
        series = others[0] if others else None
        return _with_menus(_curves(frame, along, series, title), frame, dims, along, series)
    across = max(dims, key=lambda dim: array.sizes[dim], default=None)
    return _with_menus(_bars(frame, across, title), frame, dims, across)


def _frame(array: xr.DataArray) -> pd.DataFrame:
    """A row for each `value`. Labels are made distinct, for a prompt may be given twice."""
    if "answer" in array.coords and "prompt" in array.dims:
        asked = zip(array.prompt.values, array.answer.values, strict=True)
        array = array.assign_coords(prompt=[f"{prompt} → {answer.strip()}" for prompt, answer in asked])
    for dim in array.dims:
        if array[dim].dtype.kind in "OU":
            array = array.assign_coords({dim: _distinct(array[dim].values)})
    frame = array.rename("value").expand_dims("row").to_dataframe().reset_index().dropna(subset="value")
    for dim, tokens in (("position", "token"), ("query", "query_token"), ("key", "key_token")):
        if dim in array.dims and tokens in frame:
            frame[dim] = frame[dim].astype(str) + " " + frame[tokens].map(formats.token)
    return frame[[*array.dims, "value"]]


def _distinct(labels: np.ndarray) -> list[str]:
    seen: Counter[str] = Counter()
    named = []
    for label in map(formats.printable, map(str, labels)):
        seen[label] += 1
        named.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return named


def _with_menus(chart: Any, frame: pd.DataFrame, dims: list[str], *drawn: str | None) -> Any:
    menus = [dim for dim in dims if dim not in drawn and frame[dim].nunique() > 1]
    if not menus:
        return chart
    pickers = []
    for dim in menus:
        options = frame[dim].drop_duplicates().tolist()
        first = options[len(options) // 2 if dim in ("block", "depth") else 0]
        pickers.append(charts.picker(dim, options, dim.capitalize(), first))
    return chart.transform_filter(charts.chosen(*menus)).add_params(*pickers)


def _heat_map(frame: pd.DataFrame, x: str, y: str, title: str) -> Any:
    limit = float(frame.value.abs().max()) or 1.0
    colour = charts.diverging("value", title, limit) if frame.value.min() < 0 else _shades(title, limit)
    # Under a menu, each prompt has its own tokens for the same positions.
    rows = frame[y].nunique() if y == "head" else len({str(label).split(" ")[0] for label in frame[y]})
    heat = charts.grid(frame, x, y, colour, y.capitalize(), rows)
    if x != "key":
        return heat
    side = int(np.clip(24 * rows, 160, 560))
    keys = alt.X("key:O", title="Key", sort=None, axis=alt.Axis(labelOverlap="parity", ticks=False))
    return heat.encode(keys).properties(width=side, height=side)


def _shades(title: str, limit: float, darkest: str = charts.BLUE) -> Any:
    scale = alt.Scale(domain=[0, limit], range=["rgba(0,114,178,0.04)", darkest], interpolate="rgb")
    return alt.Color("value:Q", title=title, scale=scale)


def _curves(frame: pd.DataFrame, x: str, series: str | None, title: str) -> Any:
    if series is None:
        names = "value"
    else:
        names = frame[series].map(lambda label: label if isinstance(label, str) else f"{series} {label:g}")
    lines = charts.curves(frame.assign(series=names), x, "value", title)
    return (
        lines
        if x in ("depth", "block")
        else lines.encode(alt.X(f"{x}:Q", title=x.capitalize(), axis=alt.Axis(tickCount=8)))
    )


def _bars(frame: pd.DataFrame, across: str | None, title: str) -> Any:
    frame = frame.assign(label=frame[across].astype(str) if across else "")
    labels = alt.Y("label:N", title=None, sort=None, axis=alt.Axis(labelLimit=320))
    bars = charts.chart(frame, 24 * frame.label.nunique(), 400).mark_bar(color=charts.BLUE)
    return bars.encode(alt.X("value:Q", title=title), labels, tooltip=["label:N", "value:Q"])


def _lens(result: xr.Dataset) -> Any:
    """The top token at each depth, shaded by its probability, with a column for each prompt."""
    if "prompt" not in result.dims:
        result = result.expand_dims("prompt")
    if result.sizes["prompt"] * result.sizes["depth"] > MOST_VALUES:
        raise CasebackError("There are too many prompts for one chart. Narrow them with .isel(prompt=...).")
    tokens = result.top_token.transpose("prompt", "depth").values.ravel()
    frame = _frame(result.top_prob.transpose("prompt", "depth"))
    frame["token"] = [formats.token(token) for token in tokens]
    columns = result.sizes["prompt"] if result.sizes["prompt"] <= 4 else 1
    heading = alt.Axis(orient="top", labelAngle=0, labelLimit=charts.WIDTH // columns - 8, ticks=False)
    cells = charts.chart(frame, 19 * result.sizes["depth"], min(charts.WIDTH, 260 * columns)).encode(
        alt.X("prompt:N", title=None, sort=None, axis=heading),
        alt.Y("depth:O", title=charts.DEPTH),
        tooltip=["prompt:N", "depth:Q", "token:N", alt.Tooltip("value:Q", title="Probability")],
    )
    shaded = cells.mark_rect().encode(_shades("Probability", 1, "rgba(0,114,178,0.65)"))
    table = shaded + cells.mark_text(limit=150).encode(text="token:N")
    return table if columns > 1 else _with_menus(table, frame, ["prompt"])


def _texts(array: xr.DataArray) -> Any:
    """A column for each dose, so that steered text stands beside the unsteered."""
    dims, frame = list(map(str, array.dims)), _frame(array)
    beside = "dose" if "dose" in dims else None
    down = next((dim for dim in dims if dim != beside), None)
    doses = frame.dose.map(lambda dose: f"dose {dose:g}" if dose else "unsteered") if beside else ""
    frame = frame.assign(column=doses, label=frame[down] if down else "")
    width = max(charts.WIDTH // frame.column.nunique(), 200)
    lines = [textwrap.wrap(formats.printable(str(text)), width // 7) for text in frame.value]
    frame["value"] = ["\n".join(wrapped) for wrapped in lines]
    height = _LINE * (max(map(len, lines)) + 1) * frame.label.nunique()
    plain = {"ticks": False, "domain": False, "labelAngle": 0, "labelFontWeight": 600}
    # Text is anchored at the middle of its cell, and is moved from there to the corner.
    left, top = 8 - width / 2, -_LINE * max(map(len, lines)) / 2
    columns = alt.Axis(orient="top", labelAlign="left", labelOffset=left, **plain)
    rows = alt.Axis(labelBaseline="top", labelOffset=top, labelLimit=220, **plain)
    table = (
        charts.chart(frame, height, width * frame.column.nunique())
        .mark_text(
            align="left", baseline="top", dx=left, dy=top, lineBreak="\n", lineHeight=_LINE, fontSize=12
        )
        .encode(
            alt.X("column:N", title=None, sort=None, axis=columns),
            alt.Y("label:N", title=None, sort=None, axis=rows),
            text="value:N",
        )
    )
    return _with_menus(table, frame, dims, beside, down)

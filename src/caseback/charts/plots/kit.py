"""What every kind of plot shares: the user's choices, rows of values, and menus."""

import os
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import altair as alt
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from caseback import formats
from caseback.charts import charts
from caseback.errors import CasebackError

MOST_VALUES = 300_000
FAINT = charts.GREY + "70"  # for controls
PROJECTED = {False: "intact", True: "projected out"}
_FAINT_BLUE, _FAINT_ORANGE = "rgba(0,114,178,0.04)", "rgba(213,94,0,0.04)"


@dataclass(frozen=True)
class Drawing:
    """A chart, and what it shows. The `notes`, and the choices in the `menus`, go under the title.

    So does whatever was selected from the result, unless the chart is `unmoved` by that axis.
    """

    chart: charts.Figure
    title: str
    notes: Sequence[str] = ()
    menus: Sequence[str] = ()
    unmoved: Collection[str] = ()


@dataclass(frozen=True)
class Look:
    """What the user asked of a plot: its size in pixels, and the `limits` of its colours or its values."""

    width: int | None = None
    height: int | None = None
    limits: tuple[float, float] | None = None

    def colour(self, values: ArrayLike, title: str, darkest: str = charts.BLUE) -> alt.Color:
        """Shades for the field `value`: blue above zero, and orange below."""
        reach = float(np.nanmax(np.abs(values))) or 1.0
        low, high = self.limits or (-reach if np.nanmin(values) < 0 else 0, reach)
        if low < 0 < high:
            colour = charts.diverging("value", title, min(-low, high))
            scale = colour.to_dict()["scale"]
            return colour.scale(**scale | {"domain": [low, *scale["domain"][1:-1], high]})
        shades = [_FAINT_BLUE, darkest] if high > 0 else [charts.ORANGE, _FAINT_ORANGE]
        scale = alt.Scale(domain=[low, high], range=shades, interpolate="rgb", clamp=True)
        return alt.Color("value:Q", title=title, scale=scale)

    def scale(self) -> alt.Scale:
        """The scale of an axis of values."""
        return alt.Scale(domain=list(self.limits), clamp=True, nice=False) if self.limits else alt.Scale()

    def clipped(self, values: ArrayLike) -> list[str]:
        """A note, if the limits cut off any of `values`."""
        if not self.limits or self.limits[0] <= np.nanmin(values) <= np.nanmax(values) <= self.limits[1]:
            return []
        return [f"Values outside {formats.interval(self.limits)} are drawn at those limits"]


def rows(array: xr.DataArray) -> pd.DataFrame:
    """A column for each axis, and `value`. Labels are made distinct, for a prompt may be given twice."""
    if not 0 < array.size <= MOST_VALUES:
        raise CasebackError(
            f"A chart takes from 1 to {MOST_VALUES:,} values, and this has {array.size:,}. "
            "Narrow it with .sel() or .mean()."
        )
    if "answer" in array.coords and "prompt" in array.dims:
        asked = zip(array.prompt.values, array.answer.values, strict=True)
        array = array.assign_coords(prompt=[f"{prompt} → {answer.strip()}" for prompt, answer in asked])
    for dim in array.dims:
        if array[dim].dtype.kind in "OU":
            array = array.assign_coords({dim: _distinct(array[dim].values)})
    frame = array.rename("value").expand_dims("row").to_dataframe().reset_index().dropna(subset="value")
    if frame.empty:
        raise CasebackError(f"There is nothing to draw: every value of {array.name} is missing.")
    for dim, tokens in (("position", "token"), ("query", "query_token"), ("key", "key_token")):
        if dim in array.dims and tokens in frame:
            frame[dim] = frame[dim].astype(str) + " " + frame[tokens].map(formats.token)
    return frame[[*array.dims, "value"]]


def with_menus(drawing: Drawing, frame: pd.DataFrame, dims: Iterable[Hashable]) -> Drawing:
    """`drawing`, with a menu for each of `dims`. One that has a single value becomes a note."""
    notes, menus, pickers = list(drawing.notes), [], []
    for dim in map(str, dims):
        options = frame[dim].drop_duplicates().tolist()
        if len(options) == 1:
            notes.append(choice(dim, options[0]))
            continue
        first = options[len(options) // 2 if dim in ("block", "depth") else 0]
        menus.append(dim)
        pickers.append(charts.picker(dim, options, dim.capitalize(), first))
    chart = drawing.chart
    if menus:
        chart = chart.transform_filter(charts.chosen(*menus)).add_params(*pickers)
    return replace(drawing, chart=chart, notes=notes, menus=[*drawing.menus, *menus])


def choice(dim: str, value: object) -> str:
    """As in "Block: 3"."""
    return f"{dim.capitalize()}: {f'{value:g}' if isinstance(value, float) else value}"


def controls_note(control: xr.DataArray) -> str:
    """What the directions of a `control` [..., draw] are, if they have not been averaged."""
    kind = control.attrs.get("kind", "other")
    if "draw" not in control.coords:
        return f"The control is a mean over {kind} directions"
    return f"The controls are {formats.counted(control.draw.size, f'{kind} direction')}"


def shortened(labels: pd.Series, length: int = 48) -> pd.Series:
    """Labels that fit on an axis. Long ones lose the opening that they share, such as a system prompt."""
    whole = list(dict.fromkeys(labels))
    if max(map(len, whole)) <= length:
        return labels
    opening = os.path.commonprefix(whole) if len(whole) > 1 else ""  # noqa: RUF071 (these are not paths)
    shared = opening.rpartition(" ")[0]
    rests = ["…" + label.removeprefix(shared) if shared else label for label in whole]
    half = length // 2
    cut = [rest if len(rest) <= length else f"{rest[:half]}…{rest[1 - half :]}" for rest in rests]
    return labels.map(dict(zip(whole, _distinct(cut), strict=True)))


def _distinct(labels: Iterable[object]) -> list[str]:
    seen: Counter[str] = Counter()
    named = []
    for label in map(formats.printable, map(str, labels)):
        seen[label] += 1
        named.append(label if seen[label] == 1 else f"{label} ({seen[label]})")
    return named

"""Curves through a model's stack, as data. A study's figure draws them, and a comparison overlays them."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import altair as alt
import pandas as pd

from caseback import formats
from caseback.charts import charts
from caseback.hashing import digest_json


@dataclass(frozen=True)
class Menu:
    """A menu that picks among the values of the column `field`. It opens at `first`, if that is given.

    `labels` has the words to show for any value that is not shown as it is.
    """

    field: str
    label: str
    first: object = None
    labels: Mapping[Any, str] = dataclasses.field(default_factory=dict)

    def picker(self, frame: pd.DataFrame) -> alt.Parameter:
        """The menu of the values that `frame` has."""
        values = frame[self.field].dropna().unique()
        return charts.picker(self.field, values, self.label, self.first, list(map(self.shown, values)))

    def shown(self, value: object) -> str:
        """The words for one of its values."""
        return self.labels.get(value, str(value).replace("_", " "))


@dataclass(frozen=True)
class Curves:
    """The column `y` of `frame` against its column `x`, with `title` on the vertical axis.

    A column `series`, if there is one, names each row's line. `frame` has one row for each level, series
    and choice of the `menus`. `scale` holds Vega-Lite's options for the vertical scale, such as `domain`.
    Columns `low` and `high`, if there are any, hold 95% intervals, which are drawn as a band.
    A column `prompts` names what a row's line rests on, where that depends on the model: see `named_items`.
    A comparison overlays curves against relative depth and, if they are `absolute`, against depth itself too.
    """

    frame: pd.DataFrame
    x: Literal["depth", "block"]
    y: str
    title: str
    scale: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    menus: Sequence[Menu] = ()
    absolute: bool = False

    def __post_init__(self) -> None:
        keys = [self.x, *(menu.field for menu in self.menus)]
        if "series" in self.frame:
            keys.append("series")
        if self.frame.duplicated(keys).any():
            raise ValueError(f"The curves of {self.title!r} have two rows for one {' and '.join(keys)}.")

    @property
    def y_scale(self) -> dict[str, Any]:
        """`scale`, at whose ends a band stops. The data keep its true ends, which a reader can point at."""
        return {**self.scale, "clamp": True} if "domain" in self.scale else dict(self.scale)

    def chart(self) -> charts.Figure:
        """A line for each series, with its band and the menus."""
        frame = self.frame if "series" in self.frame else self.frame.assign(series=self.title)
        frame = frame.drop(columns="prompts", errors="ignore")
        lines = charts.curves(frame, self.x, self.y, self.title, **self.y_scale)
        if self.menus:
            lines = lines.transform_filter(charts.chosen(*(menu.field for menu in self.menus)))
        if {"low", "high"} <= set(frame):
            lines = charts.banded(
                lines, self.title, max(frame.series[frame.low.notna().to_numpy()].nunique(), 1)
            )
        return lines.add_params(*(menu.picker(frame) for menu in self.menus))


def named_items(texts: Iterable[str], noun: str) -> str:
    """For the column `prompts`, as in "26 answered prompts (3fa2c1)". It differs if the texts do."""
    ordered = sorted(texts)
    return f"{formats.counted(len(ordered), noun)} ({digest_json(ordered)[:6]})"

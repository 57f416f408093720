"""Curves through a model's stack, as data. A study's figure draws them, and a comparison overlays them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import altair as alt
import pandas as pd

from caseback.charts import charts


@dataclass(frozen=True)
class Menu:
    """A menu that picks among the values of the column `field`. It opens at `first`, if that is given."""

    field: str
    label: str
    first: Any = None


@dataclass(frozen=True)
class Curves:
    """The column `y` of `frame` against its column `x`, with `title` on the vertical axis.

    A column `series`, if there is one, names each row's line. `frame` has one row for each level, series
    and choice of the `menus`. `scale` holds Vega-Lite's options for the vertical scale, such as `domain`.
    """

    frame: pd.DataFrame
    x: Literal["depth", "block"]
    y: str
    title: str
    scale: Mapping[str, Any] = field(default_factory=dict)
    menus: Sequence[Menu] = ()

    def __post_init__(self) -> None:
        keys = [self.x, *(menu.field for menu in self.menus)]
        if "series" in self.frame:
            keys.append("series")
        if self.frame.duplicated(keys).any():
            raise ValueError(f"The curves of {self.title!r} have two rows for one {' and '.join(keys)}.")

    def chart(self) -> alt.Chart:
        """A line for each series, with the menus."""
        frame = self.frame if "series" in self.frame else self.frame.assign(series=self.title)
        lines = charts.curves(frame, self.x, self.y, self.title, **self.scale)
        if not self.menus:
            return lines
        pickers = [charts.picker(m.field, frame[m.field].unique(), m.label, m.first) for m in self.menus]
        return lines.transform_filter(charts.chosen(*(m.field for m in self.menus))).add_params(*pickers)

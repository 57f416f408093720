"""A result of `geometry` as labelled points, and one of `move_along` as curves."""

from typing import Any

import altair as alt
import pandas as pd
import xarray as xr

from caseback import formats
from caseback.charts import charts, shapes
from caseback.charts.plots.kit import FAINT, Drawing, Look

_NAMES = {"none": "No shape", "clusters": "Clusters", "log": "A log scale"}


def layout_in(result: Any) -> Any:
    """A shape's layout. Anything else is as it was."""
    return result.layout if hasattr(type(result), "subspace_at") else result


def draw(result: xr.Dataset, variable: str | None, look: Look) -> Drawing | None:
    """Either, unless one of its variables is asked for."""
    if variable is None and "points" in result and "shape" in result.attrs:
        shape, menus = result.attrs["shape"], ["depth"] * (result.sizes.get("depth", 1) > 1)
        notes = ["The first two principal components"]
        return Drawing(shapes.points(result), _NAMES.get(shape, f"A {shape}"), notes, menus)
    if variable is None and {"moved", "written", "follows"} <= set(result.data_vars) and "to" in result.dims:
        return _moves(result, look)
    return None


def _moves(result: xr.Dataset, look: Look) -> Drawing:
    """The mean answer if answers are numbers, and otherwise the likeliest."""
    if "expected" in result:
        moved, control, written = result.expected, result.control_expected, result.written_expected
        y = alt.Y(
            "value:Q", title="Mean answer", scale=look.scale() if look.limits else alt.Scale(zero=False)
        )
        y = y.axis(format="~g")
    else:
        moved, control, written = (result[name].idxmax("answer") for name in ("moved", "control", "written"))
        y = alt.Y("value:N", title="Likeliest answer", sort=result.answer.values.tolist()[::-1])
    x = alt.X("to:N", title="Moved to", sort=result.to.values.tolist(), axis=alt.Axis(labelOverlap="parity"))

    def lines(values: xr.DataArray, **style: Any) -> alt.Chart:
        frame: pd.DataFrame = values.rename("value").to_dataframe().reset_index()
        return (
            charts.chart(frame)
            .mark_line(**style)
            .encode(x, y, *([alt.Detail("draw:N")] if "draw" in frame else []))
        )

    chart = alt.layer(
        lines(control, color=FAINT),
        lines(written, color=charts.ORANGE, strokeDash=[3, 2]),
        lines(moved, color=charts.BLUE, point={"color": charts.BLUE}),
    )
    key = [
        charts.Entry("along the shape", charts.BLUE),
        charts.Entry("the word written in", charts.ORANGE, dashed=True),
        charts.Entry("as far at random", charts.GREY),
    ]
    shares = (formats.percent(float(share.mean())) for share in (result.follows, result.control_follows))
    notes = (
        []
        if result.follows.isnull()
        else ["The output goes {} of the way, and the controls' {}".format(*shares)]
    )
    return Drawing(charts.keyed(chart, *key), "The output as the word is moved", notes)

"""What a probe still reads after an erasure, and what the erasure costs."""

import altair as alt
import pandas as pd
import xarray as xr

from caseback import formats
from caseback.charts import charts
from caseback.charts.plots.kit import FAINT, Drawing, Look, rows

_SERIES = {
    "control": ("shuffled labels erased", FAINT),
    "intact": ("nothing erased", charts.ORANGE),
    "erased": ("the labels erased", charts.BLUE),
}


def draw(result: xr.Dataset, variable: str | None, look: Look) -> Drawing | None:
    """The probe's accuracy by depth, with the cost on ordinary text under the title."""
    if variable not in (None, "erased") or not {"intact", "erased"} <= set(result.data_vars):
        return None
    shown = {name: series for name, series in _SERIES.items() if name in result}
    means = result.mean([dim for dim in ("prompt", "window") if dim in result.dims])
    frame = pd.concat(rows(means[name]).assign(series=series) for name, (series, _) in shown.items())
    names, colours = map(list, zip(*shown.values(), strict=True))
    by_depth = "depth" in result.dims
    base = charts.chart(frame)
    chart = (base.mark_line(point={"size": 18}) if by_depth else base.mark_circle(size=90)).encode(
        charts.level_axis() if by_depth else alt.X("series:N", title=None, axis=alt.Axis(labelAngle=0)),
        alt.Y(
            "value:Q", title="Held-out accuracy", scale=look.scale() if look.limits else {"domain": [0, 1]}
        ),
        alt.Color("series:N", title=None, scale=alt.Scale(domain=names, range=colours)),
        alt.Detail("draw:N" if "draw" in frame else "series:N"),
        tooltip=["series:N", "value:Q"],
    )
    notes = [*_cost(means), *look.clipped(frame.value)]
    if "majority" in result:
        chart += charts.guide(y=result.majority.item())
        notes.append(f"Dashed: always giving the commonest label ({formats.percent(result.majority.item())})")
    return Drawing(chart, "What a probe reads after the erasure", notes)


def _cost(means: xr.Dataset) -> list[str]:
    if "cost" not in means:
        return []
    note = f"Loss on ordinary text changes by {means.cost.item():+.3f} nats a token"
    if "control_cost" in means:
        note += f", and by {means.control_cost.mean().item():+.3f} under the controls"
    return [note.replace("-", "−")]

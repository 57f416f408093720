"""The lens, as a table of tokens."""

import altair as alt
import xarray as xr

from caseback import formats
from caseback.charts import charts
from caseback.charts.plots.kit import Drawing, Look, rows, with_menus


def draw(result: xr.Dataset, variable: str | None, look: Look) -> Drawing | None:
    """The top token at each depth, shaded by its probability, with a column for each prompt."""
    is_lens = {"top_prob", "top_token"} <= set(result.data_vars) and "depth" in result.dims
    if not is_lens or variable not in (None, "top_prob"):
        return None
    if "prompt" not in result.dims:
        result = result.expand_dims("prompt")
    frame = rows(result.top_prob.transpose("prompt", "depth"))
    frame["token"] = list(map(formats.token, result.top_token.transpose("prompt", "depth").values.ravel()))
    columns = result.sizes["prompt"] if result.sizes["prompt"] <= 4 else 1
    width = look.width or min(charts.WIDTH, 260 * columns)
    heading = alt.Axis(orient="top", labelAngle=0, labelLimit=width // columns - 8, ticks=False)
    cells = charts.chart(frame, 19 * result.sizes["depth"], width).encode(
        alt.X("prompt:N", title=None, sort=None, axis=heading),
        alt.Y("depth:O", title=charts.DEPTH),
        tooltip=["prompt:N", "depth:Q", "token:N", alt.Tooltip("value:Q", title="Probability")],
    )
    shaded = cells.mark_rect().encode(look.colour([0, 1], "Probability", "rgba(0,114,178,0.65)"))
    table = shaded + cells.mark_text(limit=150).encode(text="token:N")
    drawing = Drawing(table, "The lens's top token", look.clipped(frame.value))
    return with_menus(drawing, frame, [] if columns > 1 else ["prompt"])

"""The lens, as a table of tokens."""

import altair as alt
import pandas as pd
import xarray as xr

from caseback import formats
from caseback.charts import charts
from caseback.charts.plots.kit import Drawing, Look, rows, with_menus
from caseback.charts.plots.titles import never_along
from caseback.errors import CasebackError

_TITLE = "The lens's top token"
_ROW, _COLUMN = 19, 68  # pixels
_MOST_COLUMNS = 128


def draw(result: xr.Dataset, variable: str | None, look: Look) -> Drawing | None:
    """The top token at each depth, shaded by its probability, with a column for each prompt or position."""
    is_lens = {"top_prob", "top_token"} <= set(result.data_vars) and "depth" in result.dims
    if not is_lens or variable not in (None, "top_prob"):
        return None
    menus = ["prompt"] if "prompt" in result.dims else []
    if not menus:
        result = result.expand_dims("prompt")
    if "position" in result.dims:
        return _by_position(result, menus, look)
    frame = _rows(result)
    columns = result.sizes["prompt"] if result.sizes["prompt"] <= 4 else 1
    width = look.width or min(charts.WIDTH, 260 * columns)
    drawing = _table(frame, "prompt", None, width, columns, look)
    return with_menus(drawing, frame, [] if columns > 1 else menus)


def _by_position(result: xr.Dataset, menus: list[str], look: Look) -> Drawing:
    """One prompt at a time, under its own tokens."""
    frame, columns = _rows(result), result.sizes["position"]
    if columns > _MOST_COLUMNS:
        raise CasebackError(
            f"A table takes at most {_MOST_COLUMNS} positions, and this has {columns:,}. "
            "Narrow it, as with .isel(position=slice(-20, None))."
        )
    width = look.width or _COLUMN * max(columns, 4)
    drawing = _table(
        frame, "position", "The prompt's token, after which the lens predicts", width, columns, look
    )
    return with_menus(drawing, frame, menus)


def _rows(result: xr.Dataset) -> pd.DataFrame:
    ordered = result[["top_prob", "top_token"]].transpose("prompt", ..., "depth")
    tokens = ordered.top_token.values[ordered.top_prob.notnull().values]
    return rows(ordered.top_prob).assign(token=list(map(formats.token, tokens)))


def _table(
    frame: pd.DataFrame, across: str, title: str | None, width: int, columns: int, look: Look
) -> Drawing:
    limit = max(width // columns - 4, 1)
    heading = alt.Axis(orient="top", labelAngle=0, labelLimit=limit, ticks=False)
    cells = charts.chart(frame, _ROW * frame.depth.nunique(), width).encode(
        alt.X(f"{across}:N", title=title, sort=None, axis=heading),
        alt.Y("depth:O", title=charts.DEPTH),
        tooltip=[f"{across}:N", "depth:Q", "token:N", alt.Tooltip("value:Q", title="Probability")],
    )
    shaded = cells.mark_rect().encode(look.colour([0, 1], "Probability", "rgba(0,114,178,0.65)"))
    halves = ["A half depth lies between a block's attention and its MLP"] if (frame.depth % 1).any() else []
    table = shaded + cells.mark_text(limit=limit).encode(text="token:N")
    return Drawing(table, _TITLE, [*halves, *look.clipped(frame.value)], unmoved=never_along("top_token"))

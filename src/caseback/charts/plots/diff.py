"""Two models' disagreement, as shaded text."""

import xarray as xr

from caseback.charts.plots import contexts
from caseback.charts.plots.kit import Drawing, Look


def draw(result: xr.Dataset, variable: str | None, look: Look) -> Drawing | None:
    """The `kl` of `diff`. Its other variables are drawn as any array is."""
    if variable not in (None, "kl") or "kl" not in result or "token" not in result.coords:
        return None
    if "position" not in result.kl.dims:
        return None
    shown = result[["kl"]].rename(kl="activation")
    if not (drawing := contexts.draw(shown, None, look, "KL (nats)")):
        return None
    return Drawing(drawing.chart, "Where the two models disagree about the next token", drawing.notes)

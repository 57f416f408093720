"""An audit of a dictionary: how much of a task each basis carries, or else how well it reconstructs text."""

import altair as alt
import pandas as pd
import xarray as xr

from caseback import formats
from caseback.charts import charts
from caseback.charts.plots.kit import Drawing, Look, rows

_VERDICTS = {"better": "better than", "worse": "worse than", "unclear": "not clearly different from"}
_SHARES = {"explained": "Variance explained", "loss_recovered": "Loss recovered"}


def draw(result: xr.Dataset, variable: str | None, look: Look) -> Drawing | None:
    """With a task, a curve for each basis. Without one, bars for each dictionary."""
    if variable in (None, "carried") and "carried" in result and {"basis", "size"} <= set(result.dims):
        return _curves(result, look)
    if variable is None and "dictionary" in result.dims and set(_SHARES) <= set(result.data_vars):
        return _bars(result, look)
    return None


def _curves(result: xr.Dataset, look: Look) -> Drawing:
    means = result.carried.mean([dim for dim in result.carried.dims if dim == "pair"])
    frame = rows(means).rename(columns={"size": "units"})
    lines = charts.curves(frame, "units", "value", "Share of the gap", "basis", **look.scale().to_dict())
    axis = alt.Axis(values=result["size"].values.tolist(), format="d")
    scale = alt.Scale(type="log", base=2, nice=False)
    chart = lines.encode(alt.X("units:Q", title="Units patched together", scale=scale, axis=axis))
    notes = (
        [f"Mean of {formats.counted(result.sizes['pair'], 'held-out pair')}"] if "pair" in result.dims else []
    )
    if "whole_site" in result and "all_features" in result:
        whole, every = (float(result[name].mean()) for name in ("whole_site", "all_features"))
        notes.append(f"The whole site carries {whole:.0%}, and all the features together {every:.0%}")
    if "verdict" in result and "rival" in result.dims:
        for verdict, words in _VERDICTS.items():
            if rivals := result.rival.values[result.verdict == verdict].tolist():
                notes.append(f"The features are {words}: {', '.join(rivals)}")
    return Drawing(chart, "How much of the task the best units carry", [*notes, *look.clipped(frame.value)])


def _bars(result: xr.Dataset, look: Look) -> Drawing:
    shares = [result[name].to_series().rename(title) for name, title in _SHARES.items()]
    frame = pd.concat(shares, axis=1).reset_index().melt("dictionary", var_name="measure").dropna()
    names = result.dictionary.values.tolist()
    chart = (
        charts.chart(frame, 28 * len(frame), 420)
        .mark_bar()
        .encode(
            alt.X("value:Q", title="Share", scale=look.scale()),
            alt.Y("measure:N", title=None, sort=None),
            alt.YOffset("dictionary:N", sort=names),
            alt.Color("dictionary:N", title=None, scale=alt.Scale(domain=names)),
            tooltip=["dictionary:N", "measure:N", "value:Q"],
        )
    )
    notes = []
    if {"active", "dead", "tokens"} <= set(result.data_vars) and "features" in names:
        active, dead = float(result.active.sel(dictionary="features")), formats.percent(float(result.dead))
        tokens = int(result.tokens)
        notes.append(f"{active:.3g} features are active at a token; {dead} never are in {tokens:,} tokens")
    return Drawing(chart, "How well the site is reconstructed", [*notes, *look.clipped(frame.value)])

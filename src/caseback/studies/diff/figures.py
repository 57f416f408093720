"""The states' cosine and the weights' change through the stack, and what each part and direction recovers."""

import altair as alt
import numpy as np
import pandas as pd
import xarray as xr

from caseback.charts import charts
from caseback.charts.curves import Curves
from caseback.studies.diff.design import WAYS
from caseback.studies.diff.tables import Tables
from caseback.studies.study import Analysis

_RECOVERY = "Share of the change"
_PUSHES = ("added to the base", "taken out of the fine-tune")
_SHORT = {"embedding": "in", "final norm": "norm", "unembedding": "out"}


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """Those that a comparison of several fine-tunes overlays."""
    found = analysis.tables.found
    if found.attrs["identical"]:
        return {}
    means = {
        "the prompts": found.cosine.mean("prompt"),
        "ordinary text": found.ordinary_cosine.mean("window"),
    }
    cosines = [
        pd.DataFrame({"depth": found.depth, "cosine": mean, "series": name}) for name, mean in means.items()
    ]
    drawn = {
        "diff.states": Curves(
            pd.concat(cosines).dropna(), "depth", "cosine", "Cosine of the states", {"zero": False}
        )
    }
    parts = found.weight_change.to_series()
    modules = (
        parts.index.str.extract(r"^(?!block)(?P<series>\w+) (?P<block>\d+)$")
        .assign(change=parts.values)
        .dropna()
    )
    if len(modules):
        frame = modules.astype({"block": int})
        drawn["diff.weights"] = Curves(frame, "block", "change", "Change, as a share of the norm")
    return drawn


def figures(analysis: Analysis[Tables]) -> dict[str, charts.Figure]:
    """The study's charts, by name."""
    found = analysis.tables.found
    drawn = {name: lines.chart() for name, lines in curves(analysis).items()}
    if "alone" in found:
        drawn["diff.parts"] = _parts(found)
    if "scan" in found:
        frame = (
            found.scan.assign_coords(way=list(_PUSHES))
            .to_dataframe()
            .reset_index()
            .rename(columns={"tried": "depth"})
        )
        judged = charts.guide(x=int(found.pushed_depth), label="judged")
        drawn["diff.depths"] = judged + charts.curves(frame, "depth", "scan", _RECOVERY, "way")
    return drawn


def _parts(found: xr.Dataset) -> charts.Figure:
    frame = found[["alone", "chosen"]].assign_coords(way=list(WAYS)).to_dataframe().reset_index()
    frame["label"] = [_SHORT.get(name, name.removeprefix("block ")) for name in frame.candidate]
    frame["shown"] = np.maximum(frame.alone, -1)  # One graft that wrecks the model would flatten the rest.
    order = list(dict.fromkeys(frame.label))
    axis = alt.Axis(labelAngle=-90, labelOverlap="greedy", ticks=False)
    across = alt.X("label:O", title="Block, between the embedding and the final norm", sort=order, axis=axis)
    chosen = charts.chart(frame[frame.chosen].drop_duplicates("label")[["label"]])
    bars = (
        charts.chart(frame)
        .mark_bar()
        .encode(
            across,
            alt.Y("shown:Q", title=_RECOVERY),
            alt.Color("way:N", title=None, scale=alt.Scale(domain=list(WAYS))),
            alt.XOffset("way:N", sort=list(WAYS)),
            tooltip=[
                alt.Tooltip("candidate:N", title="part"),
                "way:N",
                alt.Tooltip("alone:Q", title="share"),
            ],
        )
    )
    across = across.scale(domain=order)
    return chosen.mark_rect(color=charts.GREY, opacity=0.2).encode(across) + bars.encode(across)

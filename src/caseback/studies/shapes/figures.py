"""Each set's words through depth, its statistic among those of its null, and the moves along it."""

import altair as alt
import pandas as pd
import xarray as xr

from caseback import formats
from caseback.charts import charts, shapes
from caseback.studies.shapes.analyse import Tables
from caseback.studies.study import Analysis

_NULLS = {"order": ("Lead of an order over a tree", "Clouds"), "values": ("Share explained", "Shuffles")}
_EDITS = {"": "along the shape", "shuffled_": "along a shuffled order", "control_": "as far at random"}


def figures(analysis: Analysis[Tables]) -> dict[str, charts.Figure]:
    """The study's charts, by name."""
    made = {}
    for number, one in enumerate(analysis.tables.shown, 1):
        test = next(iter(one.found.tests))
        made[f"shapes.words_{number}"] = shapes.points(one.layout)
        made[f"shapes.null_{number}"] = shapes.among_draws(
            one.found.scores[test], one.found.null, *_NULLS[test]
        )
        for use, moves in one.uses.items():
            if moves is not None:
                made[f"shapes.moves_{use}"] = _moves(moves)
    return made


def _moves(moves: xr.Dataset) -> charts.Figure:
    """Each move's effect against that of writing the other word in. A control is the mean of its draws."""
    if moves.written_shift.notnull().all():
        wanted, what = moves.written_shift, "Change in the mean answer"
        effects = [moves[f"{prefix}shift"] for prefix in _EDITS]
    else:
        wanted, what = moves.distance, "Distance that the answers go"
        shares = moves[[f"{prefix}follows" for prefix in _EDITS]].mean("draw")
        effects = [share * wanted for share in shares.values()]
    names = [
        f"{formats.printable(a)} → {formats.printable(b)}"
        for a, b in zip(moves.source.values, moves.target.values, strict=True)
    ]
    frame = pd.concat(
        pd.DataFrame({"move": names, "written": wanted.values, "moved": effect.values, "edit": edit})
        for edit, effect in zip(_EDITS.values(), effects, strict=True)
    )
    colours = alt.Scale(domain=list(_EDITS.values()), range=[charts.BLUE, charts.ORANGE, charts.GREY])
    x, y = (
        alt.X("written:Q", title=f"{what}, with the word written in"),
        alt.Y("moved:Q", title="The same, with the word moved"),
    )
    dots = charts.chart(frame, 280, shapes.SIDE).mark_circle(size=45, opacity=0.85)
    legend = alt.Color("edit:N", title=None, scale=colours, legend=alt.Legend(columns=1))
    ends = [min(float(wanted.min()), 0), max(float(wanted.max()), 0)]
    diagonal = charts.chart(pd.DataFrame({"written": ends, "moved": ends}), 280, shapes.SIDE)
    return diagonal.mark_line(color=charts.GREY, strokeDash=[4, 4], strokeWidth=1).encode(x, y) + dots.encode(
        x, y, legend, tooltip=["move:N", "edit:N", "written:Q", "moved:Q"]
    )

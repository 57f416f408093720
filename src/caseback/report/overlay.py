"""Several models' depth curves on one chart, against relative depth."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import altair as alt
import pandas as pd

from caseback.charts import charts
from caseback.charts.curves import Curves
from caseback.report import specs

_DASHES = [[1, 0], [6, 3], [1.5, 3]]
_SCALE_OPTIONS = ("type", "domain", "zero", "nice", "clamp")  # those that mean the same on any chart


def overlays(
    by_run: Mapping[str, Sequence[Curves]], blocks: Mapping[str, int], runs: Sequence[str]
) -> Iterator[tuple[str, specs.Spec]]:
    """For each vertical axis that two runs' curves of one figure share, its title and chart.

    `blocks` counts each run's blocks. `runs` lists every run on the page, so that each keeps its colour.
    """
    by_title: dict[str, dict[str, Curves]] = {}
    for run, listed in by_run.items():
        for curves in listed:
            by_title.setdefault(curves.title, {})[run] = curves
    for title, sharing in by_title.items():
        if len(sharing) > 1:
            yield title, specs.spec_of(charts.themed(_chart(sharing, blocks, runs)))


def _relative(curves: Curves, blocks: int) -> pd.DataFrame:
    """The columns `relative`, `level`, `value` and `series`, after one for each menu."""
    frame = curves.frame.reset_index(drop=True)
    levels = frame[curves.x]
    depths = levels + 1 if curves.x == "block" else levels  # A block's result is the next depth.
    return frame[[menu.field for menu in curves.menus]].assign(
        relative=depths / blocks,
        level=f"{curves.x} " + levels.astype(str),
        value=frame[curves.y].astype(float),
        series=frame.get("series", ""),
    )


def _shared_scale(versions: Sequence[Curves]) -> dict[str, Any]:
    """The first run's scale, without its limits if another run has others."""
    first, *others = [{k: v for k, v in own.scale.items() if k in _SCALE_OPTIONS} for own in versions]
    if any(other != first for other in others):
        first.pop("domain", None)
    return first


def _chart(by_run: Mapping[str, Curves], blocks: Mapping[str, int], runs: Sequence[str]) -> alt.Chart:
    first = next(iter(by_run.values()))
    frame = pd.concat(_relative(curves, blocks[run]).assign(model=run) for run, curves in by_run.items())
    series = list(frame.series.unique())
    pickers = {
        menu.field: charts.picker(menu.field, frame[menu.field].dropna().unique(), menu.label, menu.first)
        for menu in first.menus
    }
    colours = [charts.PALETTE[runs.index(run) % len(charts.PALETTE)] for run in by_run]
    legend = alt.Legend(columns=2, symbolType="stroke")
    encoding = [
        alt.X(
            "relative:Q",
            title="Relative depth (share of blocks applied)",
            axis=alt.Axis(tickCount=5),
            scale=alt.Scale(domain=[0, 1]),
        ),
        alt.Y("value:Q", title=first.title, scale=_shared_scale(list(by_run.values()))),
        alt.Color("model:N", title=None, scale=alt.Scale(domain=list(by_run), range=colours), legend=legend),
    ]
    if len(series) > len(_DASHES):
        pickers["series"] = charts.picker("series", series, "Curve")
    elif len(series) > 1:
        dashes = alt.Scale(domain=series, range=_DASHES)
        key = alt.Legend(
            columns=2, orient="bottom", symbolType="stroke", symbolStrokeColor=charts.GREY, symbolSize=400
        )
        encoding.append(alt.StrokeDash("series:N", title=None, scale=dashes, legend=key))
    names = ["model:N", "series:N"] if len(series) > 1 else ["model:N"]
    tooltip = [*names, alt.Tooltip("level:N", title="at"), "value:Q"]
    lines = (
        charts.chart(frame).mark_line(point={"size": 12}, strokeWidth=2).encode(*encoding, tooltip=tooltip)
    )
    return lines.transform_filter(charts.chosen(*pickers)).add_params(*pickers.values()) if pickers else lines

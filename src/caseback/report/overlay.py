"""Several models' depth curves on one chart, against relative or absolute depth."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import altair as alt
import pandas as pd

from caseback.charts import charts
from caseback.charts.curves import Curves, Menu
from caseback.report import specs

_DASHES = [[1, 0], [6, 3], [1.5, 3]]
_ACROSS = {"relative": "Relative depth (share of blocks applied)", "absolute": "Depth (blocks applied)"}
_SCALE_OPTIONS = ("type", "domain", "zero", "nice", "clamp")  # those that mean the same on any chart


def overlays(
    by_run: Mapping[str, Curves], blocks: Mapping[str, int], runs: Sequence[str]
) -> Iterator[tuple[str, str, specs.Spec]]:
    """For each vertical axis that two runs' curves of a figure share: its title, kind of depth and chart.

    `blocks` counts each run's blocks. `runs` lists every run on the page, so that each keeps its colour.
    A line is drawn only among runs in which it rests on the same prompts.
    """
    for title, sharing in _by_title(by_run).items():
        lines = _lines(sharing, blocks)
        alike = lines[_rests_on_shared_prompts(lines, sharing)]
        if alike.model.nunique() > 1:
            for depth in ["relative", "absolute"] if next(iter(sharing.values())).absolute else ["relative"]:
                yield title, depth, specs.spec_of(charts.themed(_chart(alike, sharing, runs, depth)))


def left_out(by_run: Mapping[str, Curves], blocks: Mapping[str, int]) -> list[str]:
    """The lines that `overlays` does not draw, each named by its run, its choices and its prompts."""
    names: list[str] = []
    for sharing in _by_title(by_run).values():
        lines = _lines(sharing, blocks)
        unlike = lines[~_rests_on_shared_prompts(lines, sharing)]
        named = unlike[["model", *_line_keys(sharing), "prompts"]].drop_duplicates().fillna("")
        names += [", ".join(filter(None, map(str, row))) for row in named.values]
    return list(dict.fromkeys(names))


def _by_title(by_run: Mapping[str, Curves]) -> dict[str, dict[str, Curves]]:
    by_title: dict[str, dict[str, Curves]] = {}
    for run, curves in by_run.items():
        by_title.setdefault(curves.title, {})[run] = curves
    return {title: sharing for title, sharing in by_title.items() if len(sharing) > 1}


def _lines(by_run: Mapping[str, Curves], blocks: Mapping[str, int]) -> pd.DataFrame:
    frames = [_relative(curves, blocks[run]).assign(model=run) for run, curves in by_run.items()]
    return pd.concat(frames, ignore_index=True)


def _line_keys(by_run: Mapping[str, Curves]) -> list[str]:
    """The columns that tell one of a run's lines from another."""
    return [*dict.fromkeys(menu.field for curves in by_run.values() for menu in curves.menus), "series"]


def _rests_on_shared_prompts(lines: pd.DataFrame, by_run: Mapping[str, Curves]) -> pd.Series:
    """For each row, whether its line has the prompts that most runs, and at least two, have for that line."""
    kept = pd.Series(False, lines.index)
    for _, line in lines.groupby(_line_keys(by_run), dropna=False):
        sharing = line.groupby("prompts", sort=False).model.nunique()
        if sharing.max() > 1:
            kept[line.index] = line.prompts == sharing.idxmax()
        else:  # Prompts that the plan fixes are every run's, though only one may have this line.
            kept[line.index] = line.prompts == ""
    return kept


def _relative(curves: Curves, blocks: int) -> pd.DataFrame:
    """The columns `relative`, `absolute`, `level`, `value`, `series`, `prompts`, the menus' and a band's."""
    frame = curves.frame.reset_index(drop=True)
    levels = frame[curves.x]
    depths = levels + 1 if curves.x == "block" else levels  # A block's result is the next depth.
    band = [end for end in ("low", "high") if end in frame]
    return frame[[*(menu.field for menu in curves.menus), *band]].assign(
        relative=depths / blocks,
        absolute=depths,
        level=f"{curves.x} " + levels.astype(str),
        value=frame[curves.y].astype(float),
        series=frame.get("series", ""),
        prompts=frame["prompts"].fillna("") if "prompts" in frame else "",
    )


def _shared_scale(versions: Sequence[Curves]) -> dict[str, Any]:
    """The first run's scale, without its limits if another run has others."""
    first, *others = [{k: v for k, v in curves.scale.items() if k in _SCALE_OPTIONS} for curves in versions]
    if any(other != first for other in others):
        first.pop("domain", None)
    return first


def _picker(frame: pd.DataFrame, menus: Sequence[Menu]) -> Any:
    """One menu for the runs' own `menus` of a field. It opens at a value that most of them have."""
    first = menus[0]
    having = frame.groupby(first.field, sort=False).model.nunique()
    commonest = having.index[having == having.max()].tolist()
    labels = {value: label for menu in menus for value, label in menu.labels.items()}
    opening = first.first if first.first in commonest else commonest[0]
    return replace(first, first=opening, labels=labels).picker(frame)


def _chart(frame: pd.DataFrame, by_run: Mapping[str, Curves], runs: Sequence[str], depth: str) -> Any:
    by_run = {run: curves for run, curves in by_run.items() if run in set(frame.model)}
    first, scale = next(iter(by_run.values())), _shared_scale(list(by_run.values()))
    series = list(frame.series.unique())
    menus = [menu for curves in by_run.values() for menu in curves.menus]
    pickers = {
        m.field: _picker(frame, [menu for menu in menus if menu.field == m.field]) for m in first.menus
    }
    colours = [charts.PALETTE[runs.index(run) % len(charts.PALETTE)] for run in by_run]
    legend = alt.Legend(columns=2, symbolType="stroke", symbolOpacity=1)
    encoding = [
        alt.X(
            f"{depth}:Q",
            title=_ACROSS[depth],
            axis=alt.Axis(tickCount=5),
            scale=alt.Scale(domain=[0, 1 if depth == "relative" else int(frame.absolute.max())]),
        ),
        alt.Y("value:Q", title=first.title, scale=scale),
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
    tooltip = [*names, alt.Tooltip("level:N", title="at"), alt.Tooltip("value:Q", title=first.title)]
    ends = [end for end in ("low", "high") if end in frame]
    if "domain" in scale:
        frame = frame.assign(**{end: frame[end].clip(*scale["domain"]) for end in ends})
    base = charts.chart(frame.drop(columns=["prompts", *(_ACROSS.keys() - {depth})]))
    if pickers:
        base = base.transform_filter(charts.chosen(*pickers))
    drawn: Any = base.mark_line(point={"size": 12}, strokeWidth=2).encode(*encoding, tooltip=tooltip)
    if ends:
        across, _, colour, *_ = encoding
        low = alt.Y("low:Q", title=first.title, scale=scale)
        drawn = (
            base.mark_area(opacity=0.14).encode(across, low, colour, y2="high:Q", detail="series:N") + drawn
        )
    return drawn.add_params(*pickers.values())

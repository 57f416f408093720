"""Several models' depth curves on one chart, against relative or absolute depth."""

import colorsys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import altair as alt
import pandas as pd

from caseback.charts import charts
from caseback.charts.curves import Curves, Menu
from caseback.report import specs

_DASHES = [[1, 0], [6, 3], [1.5, 3]]
_COLOURS = [*charts.PALETTE, "#8571dc", "#c1272d", "#8fb521", "#9c5a1e", "#b030b8", "#2a7f86", "#f29bb0"]
_FAINT = 0.35  # the opacity of readings that were not judged
_ACROSS = {"relative": "Relative depth (share of blocks applied)", "absolute": "Depth (blocks applied)"}
_SCALE_OPTIONS = ("type", "domain", "zero", "nice", "clamp")  # those that mean the same on any chart


@dataclass(frozen=True)
class Overlay:
    """One figure's curves from several runs, against "relative" or "absolute" `depth`.

    `series` names the lines that are drawn, and `left_out` those that rest on different prompts in different
    runs. There is no `spec` if that leaves nothing to compare. The `unjudged` runs are drawn faint.
    """

    title: str
    depth: str
    spec: specs.Spec | None
    series: list[str]
    left_out: list[str]
    unjudged: list[str]


def overlays(
    by_run: Mapping[str, Curves], blocks: Mapping[str, int], unjudged: Collection[str] = ()
) -> Iterator[Overlay]:
    """A chart for each vertical axis that two runs' curves of a figure share, and each kind of depth.

    `blocks` counts the blocks of every run on the page, so that each keeps its colour. The curves of the
    `unjudged` runs are only readings. A line is drawn only among runs in which it rests on the same prompts.
    """
    for title, sharing in _by_title(by_run).items():
        lines = _lines(sharing, blocks)
        is_shared = _rests_on_shared_prompts(lines, sharing)
        alike, left_out = lines[is_shared], _named(lines, ~is_shared, sharing)
        if alike.model.nunique() < 2:
            yield Overlay(title, "relative", None, [], left_out, [])
            continue
        series = [name for name in alike.series.unique() if name]
        faint = [run for run in alike.model.unique() if run in unjudged]
        for depth in ["relative", "absolute"] if next(iter(sharing.values())).absolute else ["relative"]:
            chart = _chart(alike, sharing, colours(blocks), faint, depth)
            yield Overlay(title, depth, specs.spec_of(charts.themed(chart)), series, left_out, faint)


def colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each name, which no other name has."""
    distinct = list(dict.fromkeys(names))
    if len(distinct) <= len(_COLOURS):
        return dict(zip(distinct, _COLOURS, strict=False))
    # Hues are evenly spaced, and those that are neighbours differ in lightness.
    shades = (colorsys.hls_to_rgb(i / len(distinct), (0.36, 0.58)[i % 2], 0.7) for i in range(len(distinct)))
    return {
        name: "#" + bytes(round(255 * part) for part in shade).hex()
        for name, shade in zip(distinct, shades, strict=True)
    }


def _named(lines: pd.DataFrame, chosen: pd.Series, by_run: Mapping[str, Curves]) -> list[str]:
    """The `chosen` lines in words, with their runs and their menus' settings unless all are meant."""
    menus = {menu.field: menu for curves in by_run.values() for menu in curves.menus}
    names = []
    for series, rows in lines[chosen].groupby("series", sort=False):
        whole = lines[lines.series == series]
        limits = [
            f"{menu.label.lower()}: {', '.join(map(menu.shown, rows[field].dropna().unique()))}"
            for field, menu in menus.items()
            if rows[field].nunique() < whole[field].nunique()
        ]
        if rows.model.nunique() < len(by_run):
            limits.append(f"in {', '.join(rows.model.unique())}")
        name = f"“{series}”" if series else "the curve"
        names.append(f"{name} ({'; '.join(limits)})" if limits else name)
    return names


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
    first, *others = [{k: v for k, v in curves.y_scale.items() if k in _SCALE_OPTIONS} for curves in versions]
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


def _chart(
    frame: pd.DataFrame, by_run: Mapping[str, Curves], hues: Mapping[str, str], faint: list[str], depth: str
) -> Any:
    by_run = {run: curves for run, curves in by_run.items() if run in set(frame.model)}
    first, scale = next(iter(by_run.values())), _shared_scale(list(by_run.values()))
    series = list(frame.series.unique())
    menus = [menu for curves in by_run.values() for menu in curves.menus]
    pickers = {
        m.field: _picker(frame, [menu for menu in menus if menu.field == m.field]) for m in first.menus
    }
    names = {run: f"{run} (not judged)" if run in faint else run for run in by_run}
    frame = frame.assign(model=frame.model.map(names), judged=~frame.model.isin(faint))
    across = alt.X(
        f"{depth}:Q",
        title=_ACROSS[depth],
        axis=alt.Axis(tickCount=5),
        scale=alt.Scale(domain=[0, 1 if depth == "relative" else int(frame.absolute.max())]),
    )
    colour = alt.Color(
        "model:N",
        title=None,
        scale=alt.Scale(domain=list(names.values()), range=[hues[run] for run in names]),
        legend=alt.Legend(columns=2, symbolType="stroke", symbolOpacity=1),
    )
    encoding: list[Any] = [across, alt.Y("value:Q", title=first.title, scale=scale), colour]
    if len(series) > len(_DASHES):
        pickers["series"] = charts.picker("series", series, "Curve")
    elif any(series):  # A lone line is named too, or it would be taken for one that was left out.
        dashes = alt.Scale(domain=series, range=_DASHES)
        key = alt.Legend(
            columns=2, orient="bottom", symbolType="stroke", symbolStrokeColor=charts.GREY, symbolSize=400
        )
        encoding.append(alt.StrokeDash("series:N", title=None, scale=dashes, legend=key))
    tooltip = [
        alt.Tooltip("model:N"),
        *[alt.Tooltip("series:N", title="curve")] * any(series),
        alt.Tooltip("level:N", title="at"),
        alt.Tooltip("value:Q", title=first.title),
    ]
    base = charts.chart(frame.drop(columns=["prompts", *(_ACROSS.keys() - {depth})]))
    if pickers:
        base = base.transform_filter(charts.chosen(*pickers))
    opacity = alt.when("datum.judged").then(alt.value(1)).otherwise(alt.value(_FAINT))
    drawn: Any = base.mark_line(point={"size": 12}, strokeWidth=2)
    drawn = drawn.encode(*encoding, tooltip=tooltip, opacity=opacity)
    if "low" in frame:
        band = base.transform_filter("datum.judged && isValid(datum.low)").mark_area(opacity=0.14)
        low = alt.Y("low:Q", title=first.title, scale=scale)
        drawn = band.encode(across, low, colour, y2="high:Q", detail="series:N") + drawn
    if len(pickers) > 1:
        drawn += _where_none_is_shared(frame, list(pickers))
    return drawn.add_params(*pickers.values())


def _where_none_is_shared(frame: pd.DataFrame, fields: list[str]) -> alt.Chart:
    """Words for the settings of the menus that no line has, which would otherwise leave the chart blank."""
    every = pd.MultiIndex.from_product([frame[field].dropna().unique() for field in fields], names=fields)
    lacking = every[~every.isin(pd.MultiIndex.from_frame(frame[fields]))].to_frame(index=False)
    words = charts.chart(lacking).transform_filter(charts.chosen(*fields))
    return words.mark_text(text="The runs share no such curve.")

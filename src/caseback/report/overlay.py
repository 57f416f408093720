"""Several models' depth curves on one chart, against relative depth."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt
import pandas as pd

from caseback.charts import charts
from caseback.report import specs

_CHOSEN = re.compile(r"datum\.(\w+) === chosen_\1")
_DASHES = [[1, 0], [6, 3], [1.5, 3]]


@dataclass(frozen=True)
class Curves:
    """`frame` has `relative`, `level`, `value`, `series`, and a column for each of `menus`."""

    title: str
    scale: dict[str, Any]
    menus: dict[str, specs.Spec]
    frame: pd.DataFrame


def curves_in(spec: specs.Spec, blocks: int) -> dict[str, Curves]:
    """The lines against depth or block in any chart, by the title of their vertical axis.

    Where lines are layered, the layer with the most series counts.
    """
    found = [curves for unit in specs.units(spec) if (curves := _curves(unit, spec, blocks))]
    richest = sorted(found, key=lambda curves: curves.frame.series.nunique())
    return {curves.title: curves for curves in found} | {curves.title: curves for curves in richest}


def overlays(
    figures: Mapping[str, specs.Spec], blocks: Mapping[str, int], runs: Sequence[str]
) -> Iterator[tuple[str, specs.Spec]]:
    """For each axis that two of these versions of a figure share, its title and chart.

    `runs` lists every run on the page, so that each keeps its colour.
    """
    found = {run: curves_in(spec, blocks[run]) for run, spec in figures.items()}
    for title in dict.fromkeys(title for own in found.values() for title in own):
        sharing = {run: own[title] for run, own in found.items() if title in own}
        if len(sharing) > 1:
            yield title, specs.spec_of(charts.themed(_chart(sharing, runs)))


def _curves(unit: specs.Spec, spec: specs.Spec, blocks: int) -> Curves | None:
    mark, encoding = unit["mark"], unit["encoding"]
    x, y = encoding.get("x", {}).get("field"), encoding.get("y", {})
    if (mark if isinstance(mark, str) else mark["type"]) != "line" or x not in ("depth", "block"):
        return None
    if (menus := _menus(unit, spec)) is None or "detail" in encoding or "aggregate" in y:
        return None
    rows = pd.DataFrame(spec.get("datasets", {}).get((unit["data"] or {}).get("name"), []))
    channels = [encoding.get(name, {}) for name in ("facet", "row", "column", "color", "strokeDash")]
    apart = list(dict.fromkeys(channel["field"] for channel in channels if "field" in channel))
    if not {x, y.get("field"), *apart, *menus} <= set(rows) or rows.duplicated([x, *apart, *menus]).any():
        return None
    frame = rows[list(menus)].assign(
        relative=(rows[x] + (x == "block")) / blocks,  # A block's result is the next depth.
        level=f"{x} " + rows[x].astype(str),
        value=rows[y["field"]].astype(float),
        series=[", ".join(map(str, names)) for names in rows[apart].values],
    )
    scale = {
        key: value
        for key, value in (y.get("scale") or {}).items()
        if key in ("type", "domain", "zero", "nice", "clamp")
    }
    title = y.get("title") or (y.get("axis") or {}).get("title") or y["field"]
    return Curves(title if isinstance(title, str) else " ".join(title), scale, menus, frame)


def _menus(unit: specs.Spec, spec: specs.Spec) -> dict[str, specs.Spec] | None:
    """The menus that filter a line, or None if anything else is done to its data."""
    tests = [test for step in unit["transform"] for test in str(step.get("filter")).split(" && ")]
    menus = {name: own for name, own in specs.controls(spec).items() if "options" in own["bind"]}
    fields = [match[1] if (match := _CHOSEN.fullmatch(test)) else "" for test in tests]
    if not set(fields) <= menus.keys() - {"relative", "level", "value", "series", "model", "depth", "block"}:
        return None
    return {field: menus[field] for field in fields}


def _chart(by_run: Mapping[str, Curves], runs: Sequence[str]) -> alt.Chart:
    first = next(iter(by_run.values()))
    frame = pd.concat(curves.frame.assign(model=run) for run, curves in by_run.items())
    series = list(frame.series.unique())
    pickers = {
        field: charts.picker(
            field, frame[field].dropna().unique(), menu["bind"]["name"].strip(), menu["value"]
        )
        for field, menu in first.menus.items()
    }
    scale = first.scale
    if any(curves.scale != scale for curves in by_run.values()):
        scale = {key: value for key, value in scale.items() if key != "domain"}
    colours = [charts.PALETTE[runs.index(run) % len(charts.PALETTE)] for run in by_run]
    legend = alt.Legend(columns=2, symbolType="stroke")
    encoding = [
        alt.X(
            "relative:Q",
            title="Relative depth (share of blocks applied)",
            axis=alt.Axis(tickCount=5),
            scale=alt.Scale(domain=[0, 1]),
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
    tooltip = ["model:N", *["series:N"] * (len(series) > 1), alt.Tooltip("level:N", title="at"), "value:Q"]
    lines = (
        charts.chart(frame).mark_line(point={"size": 12}, strokeWidth=2).encode(*encoding, tooltip=tooltip)
    )
    return lines.transform_filter(charts.chosen(*pickers)).add_params(*pickers.values()) if pickers else lines

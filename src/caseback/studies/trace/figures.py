"""Maps by span, by head and by neuron; recovery against the size of a set; and attribution's errors."""

import altair as alt
import pandas as pd

from caseback import formats
from caseback.charts import charts
from caseback.charts.curves import Curves, Menu, named_items
from caseback.studies.study import Analysis
from caseback.studies.trace.tables import NAMES, Tables, TaskTables, UnitSet

_RECOVERY = "Recovery"
_LONGEST_LABEL = 32


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """The curves through the stack that a comparison overlays, by the name of their figure."""
    return {
        f"trace.curves.{task.name}": _span_curves(task)
        for task in analysis.tables.tasks.values()
        if task.mapped
    }


def figures(analysis: Analysis[Tables]) -> dict[str, alt.TopLevelMixin]:
    """The study's charts, by name."""
    drawn = {name: lines.chart() for name, lines in curves(analysis).items()}
    for name, task in analysis.tables.tasks.items():
        of_neurons = task.units.get("kind", pd.Series()) == NAMES["neuron"]
        if task.mapped:
            drawn[f"trace.spans.{name}"] = _span_map(task)
        if "heads" in task.sets:
            drawn[f"trace.heads.{name}"] = _head_map(task.units[~of_neurons], task.sets["heads"])
            drawn[f"trace.head_sizes.{name}"] = _sizes(task.sets["heads"], "Heads")
        if "neurons" in task.sets:
            drawn[f"trace.neurons.{name}"] = _neurons(task.units[of_neurons], int(task.spans.block.max()))
            drawn[f"trace.neuron_sizes.{name}"] = _sizes(task.sets["neurons"], "Neurons")
        if task.agreement:
            drawn[f"trace.screen.{name}"] = _screen(task.units.dropna())
    return drawn


def _span_curves(task: TaskTables) -> Curves:
    mapped = task.pairs.pair_text.values[task.pairs.is_mapped.values]
    frame = task.spans.drop(columns="label").rename(columns={"span": "series"})
    frame["prompts"] = named_items(mapped, "pair")
    return Curves(frame, "block", "recovery", _RECOVERY, menus=[Menu("part", "Patched")])


def _span_map(task: TaskTables) -> alt.TopLevelMixin:
    frame = task.spans[["part", "block", "label", "recovery"]].rename(columns={"label": "span"})
    frame["span"] = frame.span.map(_short)
    grid = charts.grid(
        frame, "block", "span", charts.diverging("recovery", _RECOVERY, 1), None, frame.span.nunique()
    )
    # With one span, its state recovers everything at every block, which shows nothing.
    first = frame.part.iloc[-1] if frame.span.nunique() == 1 else None
    menu = Menu("part", "Patched", first).picker(frame)
    return grid.transform_filter(charts.chosen("part")).add_params(menu)


def _short(label: str) -> str:
    """Without its example, if there is no room for all of that."""
    text = formats.printable(label)
    return text if len(text) <= _LONGEST_LABEL else text.partition(" (")[0]


def _head_map(units: pd.DataFrame, chosen: UnitSet) -> alt.TopLevelMixin:
    frame = units.rename(columns={"unit": "head"}).assign(
        recovery=units.exact.fillna(units.estimate),
        by=units.exact.isna().map({True: "attribution", False: "exact patch"}),
    )[["kind", "block", "head", "recovery", "by"]]
    limit = max(float(f"{frame.recovery.abs().max():.2g}"), 0.01)
    colour = charts.diverging("recovery", _RECOVERY, limit)
    grid = charts.grid(
        frame.sort_values("head", kind="stable"), "block", "head", colour, "Head", frame["head"].nunique()
    )
    members = pd.DataFrame(chosen.members, columns=["block", "head"]).assign(kind=NAMES["head"])
    outlines = alt.Chart(charts.data(members)).mark_rect(filled=False, stroke=charts.INK, strokeWidth=1.5)
    layers = grid, outlines.encode(x="block:O", y=alt.Y("head:O", sort=None))
    return alt.layer(*(layer.transform_filter(charts.chosen("kind")) for layer in layers)).add_params(
        Menu("kind", "Heads’").picker(frame)
    )


def _neurons(units: pd.DataFrame, last_block: int) -> alt.TopLevelMixin:
    frame = units.rename(columns={"unit": "neuron"}).drop(columns="kind")
    dots = charts.chart(frame, 220).mark_circle(color=charts.BLUE, size=40, opacity=0.6)
    return dots.encode(
        charts.level_axis("block").scale(domain=[-0.5, last_block + 0.5], nice=False),
        alt.Y("estimate:Q", title="Recovery, by attribution"),
        tooltip=["block:Q", "neuron:Q", "estimate:Q", "exact:Q"],
    )


def _sizes(chosen: UnitSet, noun: str) -> alt.TopLevelMixin:
    ticks = chosen.sizes["size"].tolist()
    scale = alt.Scale(type="log", nice=False, padding=16)
    x = alt.X(
        "size:Q", title=f"{noun} patched together", scale=scale, axis=alt.Axis(values=ticks, format="d")
    )
    y = alt.Y("recovery:Q", title="Recovery on held-out pairs")
    band = charts.chart(chosen.sizes, 220).mark_area(color=charts.BLUE, opacity=0.2)
    line = charts.chart(chosen.sizes, 220).mark_line(color=charts.BLUE, point={"color": charts.BLUE})
    random = pd.DataFrame({"size": len(chosen.members), "recovery": chosen.random})
    dots = charts.chart(random, 220).mark_circle(color=charts.GREY, size=35, opacity=0.6)
    return alt.layer(
        band.encode(x, alt.Y("low:Q", title="Recovery on held-out pairs"), y2="high:Q"),
        *(marks.encode(x, y, tooltip=["size:Q", "recovery:Q"]) for marks in (dots, line)),
    )


def _screen(units: pd.DataFrame) -> alt.TopLevelMixin:
    ends = [min(units.estimate.min(), units.exact.min()), max(units.estimate.max(), units.exact.max())]
    x, y = (
        alt.X("estimate:Q", title="Recovery, by attribution"),
        alt.Y("exact:Q", title="Recovery, by an exact patch"),
    )
    diagonal = charts.chart(pd.DataFrame({"estimate": ends, "exact": ends}))
    colour = alt.Color("kind:N", title=None, scale=alt.Scale(domain=list(units.kind.unique())))
    dots = charts.chart(units).mark_circle(size=50, opacity=0.8)
    return diagonal.mark_line(color=charts.GREY, strokeDash=[4, 4]).encode(x, y) + dots.encode(
        x, y, colour, tooltip=["kind:N", "block:Q", "unit:Q", "estimate:Q", "exact:Q"]
    )

"""Patching heat maps, the hand-off, and the heads."""

import textwrap

import altair as alt
import numpy as np
import pandas as pd

from caseback import formats
from caseback.charts import bands, charts
from caseback.charts.curves import Curves, Menu, named_items
from caseback.studies.facts.examples import SITES, pair_maps
from caseback.studies.facts.tables import Patched, Tables
from caseback.studies.study import Analysis

_ROLES = {
    "before": "before the subject",
    "subject": "subject's start",
    "subject end": "subject's last token",
    "after": "after the subject",
    "last": "prompt's last token",
}
_RELATIONS = Menu("relation", "Relation")
_LETTERS, _LINES, _LINE_HEIGHT, _AXIS_WIDTH = 17, 3, 11, 112  # of the words beside a pair's map


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """The curves through the stack that a comparison overlays, by the name of their figure."""
    patched, found = analysis.tables.patched, {}
    if patched and patched.groups.keys() & patched.source.handoffs:
        found["facts.handoff"] = _handoff(patched)
        if {"attention", "mlp"} <= set(patched.sweeps):
            found["facts.parts"] = _parts(patched)
    return found


def figures(analysis: Analysis[Tables]) -> dict[str, alt.TopLevelMixin]:
    """The study's charts, by name."""
    if (patched := analysis.tables.patched) is None:
        return {}
    lines = curves(analysis)
    drawn = {
        "facts.pair": _pair_map(pair_maps(patched.source)),
        "facts.state": _heat_map(patched.sweeps, {"state": "one block"}),
    }
    if "facts.handoff" in lines:
        drawn["facts.handoff"] = _guided(patched, lines["facts.handoff"])
    for site in ("attention", "mlp"):
        if site in patched.sweeps:
            spans = {site: "one block", f"{site}_window": "a window of blocks"}
            drawn[f"facts.{site}"] = _heat_map(patched.sweeps, spans)
    if "facts.parts" in lines:
        drawn["facts.parts"] = lines["facts.parts"].chart()
    if (heads := patched.heads) is not None:
        drawn["facts.heads"] = _heads(heads)
    if patched.direct is not None:
        drawn["facts.direct"] = _direct(patched.direct)
    if patched.ablations is not None:
        drawn["facts.ablation"] = _ablation(patched.ablations)
    return drawn


def _menus(frame: pd.DataFrame) -> list[Menu]:
    return [_RELATIONS] if frame.relation.nunique() > 1 else []


def _by_relation(chart: alt.Chart, frame: pd.DataFrame) -> alt.Chart:
    """With a menu, if there is more than one relation."""
    if frame.relation.nunique() == 1:
        return chart
    return chart.transform_filter(charts.chosen("relation")).add_params(_RELATIONS.picker(frame))


def _pair_map(frame: pd.DataFrame) -> alt.TopLevelMixin:
    frame = frame.assign(words=frame.words.map(formats.printable), site=frame.site.map(SITES))
    colour = charts.diverging("recovery", "Recovery", 1)
    rows = frame.groupby("pair").role.nunique().max()
    heat = charts.grid(frame.assign(role=frame.role.map(_ROLES)), "block", "role", colour, None, rows)
    # Rows are keyed by role, since two of them can hold the same word.
    words = {
        pair: dict(zip(cells.role.map(_ROLES), cells.words.map(_wrapped), strict=True))
        for pair, cells in frame.groupby("pair")
    }
    lines = "words[chosen_pair][datum.value]"
    # The axis is as wide for every pair, since the page does not measure it again when the menu changes.
    axis = alt.Axis(
        labelExpr=lines,
        labelLineHeight=_LINE_HEIGHT,
        labelOffset=alt.expr(f"(1 - length({lines} || '.')) * {_LINE_HEIGHT / 2}"),
        labelLimit=_AXIS_WIDTH,
        minExtent=_AXIS_WIDTH,
        ticks=False,
        domain=False,
    )
    return (
        heat.encode(heat.encoding.y.axis(axis))
        .properties(height=int(rows) * (_LINES * _LINE_HEIGHT + 5))
        .transform_filter(charts.chosen("pair", "site"))
        .add_params(
            charts.picker("pair", frame.pair.unique(), "Pair"),
            charts.picker("site", frame.site.unique(), "Patch"),
            alt.param(name="words", value=words),
        )
    )


def _wrapped(words: str) -> list[str]:
    return textwrap.wrap(words, _LETTERS, max_lines=_LINES, placeholder=" …") or ["…"]


def _heat_map(sweeps: pd.DataFrame, columns: dict[str, str]) -> alt.TopLevelMixin:
    frame = sweeps.melt(["relation", "block", "role"], list(columns), "span", "recovery").dropna()
    frame = frame.assign(span=frame.span.map(columns), role=frame.role.map(_ROLES))
    colour = charts.diverging("recovery", "Recovery", 1)
    heat = charts.grid(frame, "block", "role", colour, None, frame.role.nunique())
    if len(columns) > 1:
        span = charts.picker("span", list(columns.values()), "Patch")
        heat = heat.transform_filter(charts.chosen("span")).add_params(span)
    return _by_relation(heat, frame)


def _handoff(patched: Patched) -> Curves:
    sweeps, roles = patched.source, ("subject end", "last")
    lines = {_ROLES[role]: sweeps.at("state", role) for role in roles}
    lines |= {f"{_ROLES[role]}, third subject": sweeps.at("donor_state", role) for role in roles}
    frame = _recoveries(patched, lines)
    return Curves(frame, "block", "value", "Recovery", menus=_menus(frame))


def _guided(patched: Patched, curves: Curves) -> alt.TopLevelMixin:
    """With dashed lines at the chosen relation's hand-off, and at the recovery that defines it."""
    sweeps = patched.source
    marks = pd.DataFrame(
        {"relation": name, "block": sweeps.handoffs[name], "value": sweeps.rules[name]["recovery"]}
        for name in curves.frame.relation.unique()
    )
    guide = (
        charts.chart(marks).transform_filter(charts.chosen("relation"))
        if curves.menus
        else charts.chart(marks)
    )
    rule = guide.mark_rule(color=charts.GREY, strokeDash=[4, 4])
    label = guide.mark_text(
        text="hand-off", fontSize=10, baseline="bottom", y=0, dy=-3, align="right", opacity=0.75
    )
    return rule.encode(x="block:Q") + rule.encode(y="value:Q") + label.encode(x="block:Q") + curves.chart()


def _parts(patched: Patched) -> Curves:
    names = {"attention": "attention", "mlp_window": "window of MLPs"}
    frame = _recoveries(patched, {name: patched.source.at(sweep) for sweep, name in names.items()})
    return Curves(frame, "block", "value", "Recovery at the last token", menus=_menus(frame))


def _recoveries(patched: Patched, lines: dict[str, np.ndarray]) -> pd.DataFrame:
    """For each relation and each of the `lines` [patch, block], the mean and its interval."""
    sweeps, frames = patched.source, []
    captured = sweeps.captured
    pairs = np.array(
        [" ".join(names) for names in captured.name.values[captured.members.values[captured.usable.values]]]
    )
    for relation, group in patched.groups.items():
        for series, values in lines.items():
            known = group[:, None] & np.isfinite(values)
            if not known.any():
                continue
            known &= known.sum(0) == known.sum(0).max()  # Only the dissected have the other blocks.
            means = {
                b: sweeps.mean_over(patches, values[:, b])
                for b, patches in enumerate(known.T)
                if patches.any()
            }
            prompts = named_items(pairs[known.any(1)], "patched prompt")
            frames.append(
                bands.of_estimates(means, "block").assign(relation=relation, series=series, prompts=prompts)
            )
    return pd.concat(frames)


def _heads(heads: pd.DataFrame) -> alt.TopLevelMixin:
    frame = heads.rename(columns={"head_block": "block", "head_total": "recovery"})
    frame = frame[["relation", "block", "head", "recovery"]]
    colour = charts.diverging("recovery", "Recovery", round(max(frame.recovery.abs().max(), 0.1), 1))
    heat = charts.grid(frame, "block", "head", colour, "Head", frame["head"].nunique())
    return _by_relation(heat, frame)


def _direct(heads: pd.DataFrame) -> alt.TopLevelMixin:
    names = heads.head_block.astype(str) + "." + heads["head"].astype(str)
    effects = {"total": heads.head_total, "direct": heads.head_direct}
    frame = pd.DataFrame({"relation": heads.relation, "head": names} | effects).reset_index(drop=True)
    encoding = (
        alt.X("direct:Q", title="Direct effect (recovery)", scale=alt.Scale(padding=24)),
        alt.Y("total:Q", title="Total effect (recovery)", scale=alt.Scale(padding=16)),
    )
    strongest = frame.loc[frame.total.abs().groupby(frame.relation).idxmax()]
    points = charts.chart(frame, 300).mark_circle(color=charts.BLUE, size=45, opacity=0.65)
    labels = charts.chart(strongest, 300).mark_text(dy=-10).encode(*encoding, text="head:N")
    ends = [frame.total.min(), frame.total.max()]
    equal = charts.chart(pd.DataFrame({"direct": ends, "total": ends}), 300)
    diagonal = equal.mark_line(color=charts.GREY, strokeDash=[4, 4], strokeWidth=1).encode(*encoding)
    dots = points.encode(*encoding, tooltip=["head:N", "total:Q", "direct:Q"])
    if _menus(frame):
        labels = labels.transform_filter(charts.chosen("relation"))
    return diagonal + _by_relation(dots, frame) + labels


def _ablation(frame: pd.DataFrame) -> alt.TopLevelMixin:
    bars = (
        charts.chart(frame, 200)
        .mark_bar()
        .encode(
            alt.X(
                "head:N",
                title="Head ablated (block.head)",
                sort=None,
                axis=alt.Axis(labelAngle=-90, labelOverlap="greedy"),
            ),
            alt.Y("accuracy:Q", title="Accuracy", scale=alt.Scale(domain=[0, 1])),
            color=alt.condition("datum.head === 'none'", alt.value(charts.GREY), alt.value(charts.BLUE)),
            tooltip=[alt.Tooltip("head:N", title="head ablated"), "accuracy:Q"],
        )
    )
    return _by_relation(bars, frame)

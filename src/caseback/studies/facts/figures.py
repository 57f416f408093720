"""Patching heat maps, the hand-off, and the heads."""

from typing import Any

import altair as alt
import pandas as pd

from caseback.charts import charts
from caseback.charts.curves import Curves, Menu
from caseback.studies.facts.tables import Tables
from caseback.studies.study import Analysis

_ROLES = {
    "before": "before the subject",
    "subject": "subject's start",
    "subject end": "subject's last token",
    "after": "after the subject",
    "last": "prompt's last token",
}


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """The curves through the stack that a comparison overlays, by the name of their figure."""
    patched, found = analysis.tables.patched, {}
    if patched and patched.handoff is not None:
        found["facts.handoff"] = _handoff(patched.sweeps)
    if patched and "mlp" in patched.sweeps:
        found["facts.parts"] = _parts(patched.sweeps)
    return found


def figures(analysis: Analysis[Tables]) -> dict[str, Any]:
    """The study's charts, by name."""
    if (patched := analysis.tables.patched) is None:
        return {}
    lines = curves(analysis)
    drawn = {"facts.state": _heat_map(patched.sweeps, {"state": "one block"})}
    if patched.handoff is not None:
        guides = charts.guide(x=patched.handoff) + charts.guide(y=patched.threshold)
        drawn["facts.handoff"] = guides + lines["facts.handoff"].chart()
    for site in ("attention", "mlp"):
        if site in patched.sweeps:
            spans = {site: "one block", f"{site}_window": "a window of blocks"}
            drawn[f"facts.{site}"] = _heat_map(patched.sweeps, spans)
    if "facts.parts" in lines:
        drawn["facts.parts"] = lines["facts.parts"].chart()
    if (heads := patched.heads) is not None:
        drawn["facts.heads"] = _heads(heads)
        if "head_direct" in heads:
            drawn["facts.direct"] = _direct(heads[heads.relation == heads.relation.iloc[0]].dropna())
    if patched.ablations is not None:
        drawn["facts.ablation"] = _ablation(patched.ablations)
    return drawn


def _menus(frame: pd.DataFrame) -> list[Menu]:
    return [Menu("relation", "Relation")] if frame.relation.nunique() > 1 else []


def _by_relation(chart: Any, frame: pd.DataFrame) -> Any:
    """With a menu, if there is more than one relation."""
    if len(names := frame.relation.unique()) == 1:
        return chart
    return chart.transform_filter(charts.chosen("relation")).add_params(
        charts.picker("relation", names, "Relation")
    )


def _heat_map(sweeps: pd.DataFrame, columns: dict[str, str]) -> Any:
    frame = sweeps.melt(["relation", "block", "role"], list(columns), "span", "recovery").dropna()
    frame = frame.assign(span=frame.span.map(columns), role=frame.role.map(_ROLES))
    colour = charts.diverging("recovery", "Recovery", 1)
    heat = charts.grid(frame, "block", "role", colour, None, frame.role.nunique())
    if len(columns) > 1:
        span = charts.picker("span", list(columns.values()), "Patch")
        heat = heat.transform_filter(charts.chosen("span")).add_params(span)
    return _by_relation(heat, frame)


def _handoff(sweeps: pd.DataFrame) -> Curves:
    ends = sweeps[sweeps.role.isin(["subject end", "last"])]
    frame = ends.assign(series=ends.role.map(_ROLES))[["relation", "block", "state", "series"]]
    if "donor_state" in sweeps:
        donors = frame.assign(state=ends.donor_state.to_numpy(), series=frame.series + ", third subject")
        frame = pd.concat([frame, donors.dropna()])
    return Curves(frame, "block", "state", "Recovery", menus=_menus(frame))


def _parts(sweeps: pd.DataFrame) -> Curves:
    names = {"attention": "attention", "mlp": "MLP", "mlp_window": "window of MLPs"}
    last = sweeps[sweeps.role == "last"].melt(["relation", "block"], list(names), "series", "recovery")
    frame = last.dropna().replace({"series": names})
    return Curves(frame, "block", "recovery", "Recovery at the last token", menus=_menus(frame))


def _heads(heads: pd.DataFrame) -> Any:
    frame = heads.rename(columns={"head_block": "block", "head_total": "recovery"})
    frame = frame[["relation", "block", "head", "recovery"]]
    colour = charts.diverging("recovery", "Recovery", round(max(frame.recovery.abs().max(), 0.1), 1))
    heat = charts.grid(frame, "block", "head", colour, "Head", frame["head"].nunique())
    return _by_relation(heat, frame)


def _direct(heads: pd.DataFrame) -> Any:
    names = heads.head_block.astype(str) + "." + heads["head"].astype(str)
    frame = pd.DataFrame({"head": names, "total": heads.head_total, "direct": heads.head_direct})
    encoding = (
        alt.X("direct:Q", title="Direct effect (recovery)", scale=alt.Scale(padding=24)),
        alt.Y("total:Q", title="Total effect (recovery)", scale=alt.Scale(padding=16)),
    )
    strongest = frame.loc[frame.total.abs().nlargest(3).index]
    points = charts.chart(frame, 300).mark_circle(color=charts.BLUE, size=45, opacity=0.65)
    labels = charts.chart(strongest, 300).mark_text(dy=-10).encode(*encoding, text="head:N")
    ends = [frame.total.min(), frame.total.max()]
    equal = charts.chart(pd.DataFrame({"direct": ends, "total": ends}), 300)
    diagonal = equal.mark_line(color=charts.GREY, strokeDash=[4, 4], strokeWidth=1).encode(*encoding)
    return diagonal + points.encode(*encoding, tooltip=["head:N", "total:Q", "direct:Q"]) + labels


def _ablation(frame: pd.DataFrame) -> Any:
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
            tooltip=["head:N", "accuracy:Q"],
        )
    )
    return _by_relation(bars, frame)

"""The lens table, the placeholder's rate, and the answer's rise."""

from dataclasses import replace
from functools import partial

import altair as alt
import numpy as np
import pandas as pd
import xarray as xr

from caseback import formats
from caseback.charts import bands, charts
from caseback.charts.curves import Curves, Menu, named_items
from caseback.maths import clusters
from caseback.studies.lens.tables import KindRow, Tables
from caseback.studies.study import Analysis

_ROW = 17
_ANSWERED = "answered prompts"
_DOWN = alt.Y("depth:O", title=charts.DEPTH, axis=alt.Axis(ticks=False, domain=False))


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """The curves through the stack that a comparison overlays, by the name of their figure."""
    tables, read, shares = analysis.tables, analysis.tables.read, {"domain": [0, 1]}
    found = {
        "lens.entropy": Curves(_by_group(read, read.entropy.values), "depth", "value", "Mean entropy (nats)")
    }
    if rates := [_rates(read, row) for row in tables.kinds if row.placeholder]:
        title, menu = "Share led by the kind's token", Menu("kind", "Kind of prompt")
        found["lens.placeholder"] = Curves(pd.concat(rates), "depth", "value", title, shares, [menu])
    if tables.answered:
        means = _by_group(read, read.answer_prob.values)
        found["lens.answer"] = Curves(means, "depth", "value", "The answer's probability", shares)
    return found


def figures(analysis: Analysis[Tables]) -> dict[str, alt.TopLevelMixin]:
    """The study's charts, by name."""
    tables, lines = analysis.tables, curves(analysis)
    drawn = {
        "lens.table": _table(tables.read),
        "lens.commonest": _commonest(tables.commonest),
        "lens.entropy": lines["lens.entropy"].chart(),
    }
    if "lens.placeholder" in lines:
        drawn["lens.placeholder"] = lines["lens.placeholder"].chart()
    if tables.answered:
        drawn["lens.answer"] = _answers(tables.read, lines["lens.answer"])
        across = charts.level_axis("blocks", "Further blocks to finish the rise")
        drawn["lens.sudden"] = (
            charts.chart(tables.rises, height=180)
            .mark_bar(color=charts.BLUE, size=12)
            .encode(
                across.scale(domainMin=-0.5, padding=12),
                alt.Y("prompts:Q", title="Answered prompts", axis=alt.Axis(tickMinStep=1)),
                tooltip=[alt.Tooltip("blocks:Q", title="further blocks"), "prompts:Q"],
            )
        )
    return drawn


def _rates(read: xr.Dataset, row: KindRow) -> pd.DataFrame:
    """How often a kind's token leads at each depth, in its answered prompts and on ordinary text."""
    assert row.placeholder
    leads, wordings = row.placeholder.leads, read.wording.values[row.rows]
    named = named_items(read.prompt_text.values[row.rows], "answered prompt")
    text = pd.DataFrame({"depth": read.depth.values, "value": row.placeholder.in_text.mean(0)})
    lines = [
        bands.by_level(leads, partial(clusters.share, clusters=wordings)).assign(series=_ANSWERED),
        text.assign(series="ordinary text"),
    ]
    return pd.concat(lines).assign(kind=row.kind, prompts=named)


def _by_group(read: xr.Dataset, values: np.ndarray) -> pd.DataFrame:
    """The mean of `values` [prompt, depth] over the wordings of the answered prompts, and of all."""
    right, wordings = read.correct.values, read.wording.values
    groups = [
        (_ANSWERED, right, named_items(read.prompt_text.values[right], "answered prompt")),
        ("all prompts", np.ones_like(right), ""),
    ]
    return pd.concat(
        bands.by_level(values[rows], partial(clusters.mean, clusters=wordings[rows])).assign(
            series=name, prompts=prompts
        )
        for name, rows, prompts in groups
        if rows.any()
    )


def _token_cells(base: alt.Chart, across: alt.X, shade: str, title: str) -> alt.TopLevelMixin:
    legend = alt.Legend(orient="bottom")
    tint = alt.Scale(domain=[0, 1], range=["rgba(86,180,233,0.04)", "rgba(0,134,208,0.7)"], interpolate="rgb")
    cells = base.mark_rect().encode(
        across, _DOWN, alt.Color(f"{shade}:Q", title=title, scale=tint, legend=legend)
    )
    size, limit = alt.ExprRef("bandwidth('x') < 45 ? 9 : 11"), alt.ExprRef("bandwidth('x') - 1")
    return cells + base.mark_text(fontSize=size, limit=limit).encode(across, _DOWN, text="token:N")


def _prompt_row(read: xr.Dataset, index: int) -> dict[str, int | list]:
    return {
        "prompt": index,
        "token": [formats.token(token) for token in read.candidate.values[index].flat],
        "probability": read.candidate_prob.values[index].astype(float).round(3).ravel().tolist(),
        "rank": read.answer_rank.values[index].tolist(),
        "answer": read.answer_prob.values[index].astype(float).round(3).tolist(),
        "entropy": read.entropy.values[index].astype(float).round(2).tolist(),
    }


def _label(read: xr.Dataset, index: int) -> str:
    """A prompt in the menu. Its answer's first token is known only if that is ever among the candidates."""
    answer, ranks = read.answer.values[index].strip(), read.answer_rank.values[index]
    if ranks.min() <= read.sizes["rank"]:
        first = read.candidate.values[index, ranks.argmin(), ranks.min() - 1]
        answer += "" if first.strip() == answer else f" (first token {formats.token(first)})"
    text = read.prompt_text.values[index].replace("\n", "↵")
    return formats.printable(f"{text} → {answer} {'✓' if read.correct.values[index] else '✗'}")


def _table(read: xr.Dataset) -> alt.TopLevelMixin:
    # One row of lists for each prompt keeps the page small.
    rows = [_prompt_row(read, index) for index in range(read.sizes["prompt"])]
    count = read.sizes["rank"]
    base = charts.chart(height=_ROW * read.sizes["depth"]).encode(
        tooltip=[
            "depth:O",
            alt.Tooltip("place:O", title="rank"),
            "token:N",
            "probability:Q",
            alt.Tooltip("answer_rank:Q", title="the answer's rank"),
            alt.Tooltip("answer_prob:Q", title="the answer's probability"),
            alt.Tooltip("nats:Q", title="entropy (nats)"),
        ]
    )
    across = alt.X(
        "place:O", title="Rank", axis=alt.Axis(orient="top", labelAngle=0, ticks=False, domain=False)
    )
    labels = [_label(read, index) for index in range(len(rows))]
    outline = base.mark_rect(filled=False, stroke=charts.ORANGE, strokeWidth=2).encode(
        across, _DOWN, tooltip=alt.value(None)
    )
    cells = _token_cells(base, across, "probability", "Probability")
    table = (
        (cells + outline.transform_filter("datum.place === datum.answer_rank"))
        .properties(data={"values": rows})
        .transform_filter(charts.chosen("prompt"))
        .transform_flatten(["token", "probability"])
        .transform_window(cell="row_number()")
        .transform_calculate(
            depth=f"floor((datum.cell - 1) / {count})", place=f"(datum.cell - 1) % {count} + 1"
        )
        .transform_calculate(
            answer_rank="datum.rank[datum.depth]",
            answer_prob="datum.answer[datum.depth]",
            nats="datum.entropy[datum.depth]",
        )
    )
    menu = charts.picker("prompt", range(len(rows)), "Prompt", int(read.correct.values.argmax()), labels)
    key = charts.Entry("the answer's first token", charts.ORANGE)
    return charts.keyed(table, key).add_params(menu)


def _commonest(frame: pd.DataFrame) -> alt.TopLevelMixin:
    base = charts.chart(frame.assign(token=frame.token.map(formats.token)), _ROW * frame.depth.nunique())
    axis = alt.Axis(orient="top", labelAngle=-30, ticks=False, domain=False)
    across = alt.X("kind:N", title=None, sort=list(frame.kind.unique()), axis=axis)
    return _token_cells(
        base.encode(tooltip=["kind:N", "depth:O", "token:N", "share:Q"]), across, "share", "Share of the kind"
    )


def _answers(read: xr.Dataset, means: Curves) -> alt.TopLevelMixin:
    right = read[["answer_prob", "steady_prob", "prompt_text"]].isel(prompt=read.correct.values)
    frame = (
        right.answer_prob.assign_coords(prompt=right.prompt_text.values).to_dataframe("value").reset_index()
    )
    encoding = (charts.level_axis(), alt.Y("value:Q", title=means.title, scale=alt.Scale(**means.scale)))
    each = charts.chart(frame).mark_line(color=charts.GREY, opacity=0.3, strokeWidth=1)
    steady = charts.chart(right.steady_prob.mean("prompt").to_dataframe("value").reset_index())
    drawing = alt.layer(
        each.encode(*encoding, detail="prompt:N", tooltip="prompt:N"),
        replace(means, frame=means.frame[means.frame.series == _ANSWERED]).chart(),
        steady.mark_line(color=charts.ORANGE, strokeWidth=2, strokeDash=[6, 3]).encode(*encoding),
    )
    return charts.keyed(
        drawing,
        charts.Entry("one answered prompt", charts.GREY),
        charts.Entry("their mean", charts.BLUE),
        charts.Entry("a steady state's mean", charts.ORANGE, dashed=True),
    )

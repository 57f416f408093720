"""The lens table, the placeholder's rate, and the answer's rise."""

from typing import Any

import altair as alt
import pandas as pd
import xarray as xr

from caseback import formats
from caseback.charts import charts
from caseback.charts.curves import Curves
from caseback.studies.lens.tables import Tables
from caseback.studies.study import Analysis

_ROW = 17


def curves(analysis: Analysis[Tables]) -> dict[str, Curves]:
    """The curves through the stack that a comparison overlays, by the name of their figure."""
    tables, read, shares = analysis.tables, analysis.tables.read, {"domain": [0, 1]}
    found = {
        "lens.placeholder": Curves(tables.rates, "depth", "share", "Share led by a placeholder", shares),
        "lens.entropy": Curves(_entropies(read), "depth", "entropy", "Mean entropy (nats)"),
    }
    if tables.answered:
        mean = _answer_probabilities(read).groupby("depth").answer_prob.mean().reset_index()
        found["lens.answer"] = Curves(mean, "depth", "answer_prob", "The answer's probability", shares)
    return found


def figures(analysis: Analysis[Tables]) -> dict[str, Any]:
    """The study's charts, by name."""
    tables, lines = analysis.tables, curves(analysis)
    drawn = {
        "lens.table": _table(tables.read),
        "lens.placeholder": lines["lens.placeholder"].chart(),
        "lens.commonest": _commonest(tables.commonest),
        "lens.entropy": lines["lens.entropy"].chart(),
    }
    if tables.answered:
        drawn["lens.answer"] = _answers(_answer_probabilities(tables.read), lines["lens.answer"])
        if "steady_prob" in tables.read:
            drawn["lens.answer"] += _steady(tables.read, lines["lens.answer"].title)
        drawn["lens.sudden"] = (
            charts.chart(tables.rises, height=180)
            .mark_bar(color=charts.BLUE, size=12)
            .encode(
                charts.level_axis("blocks", "Blocks that the climb takes").scale(domainMin=-0.5, padding=12),
                alt.Y("prompts:Q", title="Answered prompts", axis=alt.Axis(tickMinStep=1)),
                tooltip=["blocks:Q", "prompts:Q"],
            )
        )
    return drawn


def _token_cells(base: alt.Chart, across: alt.X, shade: str, title: str) -> Any:
    down = alt.Y("depth:O", title=charts.DEPTH, axis=alt.Axis(ticks=False, domain=False))
    legend = alt.Legend(orient="bottom")
    tint = alt.Scale(domain=[0, 1], range=["rgba(86,180,233,0.04)", "rgba(0,134,208,0.7)"], interpolate="rgb")
    cells = base.mark_rect().encode(
        across, down, alt.Color(f"{shade}:Q", title=title, scale=tint, legend=legend)
    )
    size, limit = alt.ExprRef("bandwidth('x') < 45 ? 9 : 11"), alt.ExprRef("bandwidth('x') - 1")
    return cells + base.mark_text(fontSize=size, limit=limit).encode(across, down, text="token:N")


def _prompt_row(read: xr.Dataset, index: int) -> dict[str, int | list]:
    return {
        "prompt": index,
        "token": [formats.token(token) for token in read.candidate.values[index].flat],
        "probability": read.candidate_prob.values[index].astype(float).round(3).ravel().tolist(),
        "rank": read.answer_rank.values[index].tolist(),
        "answer": read.answer_prob.values[index].astype(float).round(3).tolist(),
        "entropy": read.entropy.values[index].astype(float).round(2).tolist(),
    }


def _table(read: xr.Dataset) -> Any:
    # One row of lists for each prompt keeps the page small.
    rows = [_prompt_row(read, index) for index in range(read.sizes["prompt"])]
    count = read.sizes["rank"]
    base = charts.chart(height=_ROW * read.sizes["depth"]).encode(
        tooltip=[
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
    labels = [
        f"{formats.printable(text.replace(chr(10), '↵'))} → {answer.strip()} {'✓' if right else '✗'}"
        for text, answer, right in zip(
            read.prompt_text.values, read.answer.values, read.correct.values, strict=True
        )
    ]
    return (
        _token_cells(base, across, "probability", "Probability")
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
        .add_params(
            charts.picker("prompt", range(len(rows)), "Prompt", int(read.correct.values.argmax()), labels)
        )
    )


def _commonest(frame: pd.DataFrame) -> Any:
    base = charts.chart(frame.assign(token=frame.token.map(formats.token)), _ROW * frame.depth.nunique())
    axis = alt.Axis(orient="top", labelAngle=-30, ticks=False, domain=False)
    across = alt.X("kind:N", title=None, sort=list(frame.kind.unique()), axis=axis)
    return _token_cells(
        base.encode(tooltip=["kind:N", "token:N", "share:Q"]), across, "share", "Share of the kind"
    )


def _entropies(read: xr.Dataset) -> pd.DataFrame:
    groups = {"answered prompts": read.correct.values, "the others": ~read.correct.values}
    return pd.concat(
        pd.DataFrame(
            {"depth": read.depth.values, "entropy": read.entropy.values[own].mean(0), "series": label}
        )
        for label, own in groups.items()
        if own.any()
    )


def _answer_probabilities(read: xr.Dataset) -> pd.DataFrame:
    """A row for each answered prompt and depth."""
    right = read.isel(prompt=read.correct.values)
    return right.answer_prob.assign_coords(prompt=right.prompt_text.values).to_dataframe().reset_index()


def _answers(frame: pd.DataFrame, mean: Curves) -> Any:
    encoding = (charts.level_axis(), alt.Y("answer_prob:Q", title=mean.title, scale=alt.Scale(**mean.scale)))
    each = charts.chart(frame).mark_line(color=charts.GREY, opacity=0.35, strokeWidth=1)
    average = charts.chart(mean.frame).mark_line(color=charts.BLUE, strokeWidth=3)
    return each.encode(*encoding, detail="prompt:N", tooltip="prompt:N") + average.encode(*encoding)


def _steady(read: xr.Dataset, title: str) -> Any:
    mean = read.steady_prob.values[read.correct.values].mean(0)
    line = charts.chart(pd.DataFrame({"depth": read.depth.values, "steady": mean}))
    return line.mark_line(color=charts.ORANGE, strokeWidth=2, strokeDash=[6, 3]).encode(
        charts.level_axis(), alt.Y("steady:Q", title=title)
    )

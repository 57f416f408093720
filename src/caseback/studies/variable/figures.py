"""How well a swap works against the rank of its subspace, for each way of fitting it."""

import altair as alt

from caseback.charts import charts
from caseback.charts.curves import Menu
from caseback.studies.study import Analysis
from caseback.studies.variable import design
from caseback.studies.variable.tables import Tables, TaskTables

_TITLE = "On held-out pairs"


def figures(analysis: Analysis[Tables]) -> dict[str, alt.TopLevelMixin]:
    """The study's charts, by name."""
    return {
        f"variable.ranks.{name}": _ranks(task) for name, task in analysis.tables.tasks.items() if task.counted
    }


def _ranks(task: TaskTables) -> alt.TopLevelMixin:
    ticks = task.ranks["rank"].unique().tolist()
    scale = alt.Scale(type="log", nice=False, padding=20)
    x = alt.X(
        "rank:Q", title="Directions that are swapped", scale=scale, axis=alt.Axis(values=ticks, format="d")
    )
    y = alt.Y("value:Q", title=_TITLE)
    names = [*reversed(design.METHODS), *task.controls.method.unique()]
    colours = alt.Scale(domain=names, range=[*charts.PALETTE[:3], charts.GREY, charts.PALETTE[3]])
    colour = alt.Color("method:N", title=None, scale=colours, legend=alt.Legend(columns=3))
    tooltip = ["method:N", "rank:Q", "value:Q"]
    trained = task.ranks[task.ranks.method == design.GRADIENT]
    layers = (
        charts.chart(trained)
        .mark_area(color=charts.BLUE, opacity=0.15)
        .encode(x, alt.Y("low:Q", title=_TITLE), y2="high:Q"),
        charts.chart(task.whole).mark_rule(color=charts.GREY, strokeDash=[4, 4]).encode(y),
        charts.chart(task.ranks)
        .mark_line(point=True, strokeWidth=2)
        .encode(x, y, colour, tooltip=[*tooltip, "low:Q", "high:Q"]),
        charts.chart(task.controls)
        .mark_point(shape="diamond", filled=True, size=130, opacity=0.9)
        .encode(x, y, colour, tooltip=tooltip),
    )
    return alt.layer(*(layer.transform_filter(charts.chosen("measure")) for layer in layers)).add_params(
        Menu("measure", "Show").picker(task.ranks)
    )

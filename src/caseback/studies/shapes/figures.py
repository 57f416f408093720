"""Each set's words through depth, and its statistic among those of its null."""

from caseback.charts import charts, shapes
from caseback.studies.shapes.analyse import Tables
from caseback.studies.study import Analysis

_NULLS = {"order": ("Lead of an order over a tree", "Clouds"), "values": ("Share explained", "Shuffles")}


def figures(analysis: Analysis[Tables]) -> dict[str, charts.Figure]:
    """The study's charts, by name."""
    made = {}
    for number, one in enumerate(analysis.tables.shown, 1):
        test = next(iter(one.found.tests))
        made[f"shapes.words_{number}"] = shapes.points(one.layout)
        made[f"shapes.null_{number}"] = shapes.among_draws(
            one.found.scores[test], one.found.null, *_NULLS[test]
        )
    return made

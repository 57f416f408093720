"""A result of `explain`, as its graph."""

from typing import Any

import xarray as xr

from caseback import formats
from caseback.charts.explanation import graph_chart
from caseback.charts.plots.kit import Drawing, Look

_KEY = "Circles are neurons and squares are heads. Blue speaks for the answer, and orange against it."


def graph_of(result: Any) -> Any:
    """An explanation's graph. Anything else is as it was."""
    return result.graph if hasattr(type(result), "graph") else result


def question(graph: xr.Dataset) -> str:
    """As in "Why “are”, and not “is”?"."""
    answer, against = graph.attrs["answer"], graph.attrs["against"]
    is_plain = answer.strip(" ") not in ("", against.strip(" ")) and against.isspace() is False
    answer, against = (formats.token(text.strip(" ") if is_plain else text) for text in (answer, against))
    return f"Why “{answer}”, and not “{against}”?" if against else f"Why “{answer}”?"


def draw(result: xr.Dataset, variable: str | None, look: Look) -> Drawing | None:
    """The graph as it is on the page, less the panel that describes a node."""
    if variable or not {"token_share", "carried", "edges"} <= set(result.data_vars):
        return None
    return Drawing(graph_chart(result), question(result), [_KEY])

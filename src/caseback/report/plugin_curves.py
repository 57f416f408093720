"""The curves of a plug-in that has no `curves` function, read back from the lines that it drew.

A comparison overlays a plug-in's lines against depth or block without being told of them. Built-in studies
hand their curves over as data, and never come here.
"""

from collections.abc import Iterator

import pandas as pd

from caseback.charts import charts
from caseback.charts.curves import Curves, Menu
from caseback.report.controls import controls_of
from caseback.report.specs import Spec

_TAKEN = {"relative", "level", "value", "series", "model", "depth", "block"}  # an overlay's own columns


def curves_in(spec: Spec) -> list[Curves]:
    """One for each vertical axis of a chart. Where lines are layered, the layer with most series counts."""
    by_title: dict[str, Curves] = {}
    for unit in _units(spec):
        if (curves := _curves(unit, spec)) is not None:
            earlier = by_title.get(curves.title, curves)
            if curves.frame.series.nunique() >= earlier.frame.series.nunique():
                by_title[curves.title] = curves
    return list(by_title.values())


def _units(view: Spec, above: Spec | None = None) -> Iterator[Spec]:
    """Each part that has a mark, with the data, transforms and encodings that it inherits."""
    above = above or {}
    whole: Spec = view | {
        "data": view.get("data", above.get("data")),
        "transform": above.get("transform", []) + view.get("transform", []),
        "encoding": above.get("encoding", {}) | view.get("encoding", {}),
    }
    if facet := view.get("facet"):
        whole["encoding"] |= facet if {"row", "column"} & facet.keys() else {"facet": facet}
    if "mark" in view:
        yield whole
    parts = [part for kind in ("layer", "hconcat", "vconcat", "concat") for part in view.get(kind, ())]
    for part in [view["spec"]] if "spec" in view else parts:
        yield from _units(part, whole)


def _curves(unit: Spec, spec: Spec) -> Curves | None:
    mark, encoding = unit["mark"], unit["encoding"]
    x, y = encoding.get("x", {}).get("field"), encoding.get("y", {})
    if (mark if isinstance(mark, str) else mark["type"]) != "line" or x not in ("depth", "block"):
        return None
    if (menus := _menus(unit, spec)) is None or "detail" in encoding or "aggregate" in y:
        return None
    rows = pd.DataFrame(spec.get("datasets", {}).get((unit["data"] or {}).get("name"), []))
    channels = [encoding.get(name, {}) for name in ("facet", "row", "column", "color", "strokeDash")]
    apart = list(dict.fromkeys(channel["field"] for channel in channels if "field" in channel))
    chosen = [menu.field for menu in menus]
    if not {x, y.get("field"), *apart, *chosen} <= set(rows) or rows.duplicated([x, *apart, *chosen]).any():
        return None
    series = [", ".join(map(str, names)) for names in rows[apart].values]
    frame = rows[[x, *chosen]].assign(value=rows[y["field"]], series=series)
    title = y.get("title") or (y.get("axis") or {}).get("title") or y["field"]
    title = title if isinstance(title, str) else " ".join(title)
    return Curves(frame, x, "value", title, y.get("scale") or {}, menus)


def _menus(unit: Spec, spec: Spec) -> list[Menu] | None:
    """The menus that filter a line, or None if anything else is done to its data."""
    by_filter = {
        charts.chosen(own.name): Menu(own.name, own.label, own.state.get(own.key))
        for own in controls_of(spec)
        if "options" in own.bind and own.name not in _TAKEN
    }
    filters = [test for step in unit["transform"] for test in str(step.get("filter")).split(" && ")]
    if not set(filters) <= by_filter.keys():
        return None
    return [by_filter[test] for test in dict.fromkeys(filters)]

"""Charts as Vega-Lite specifications, and their data packed for the page."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import altair as alt

from caseback.charts.charts import themed
from caseback.charts.notebook import offline

Spec = dict[str, Any]


def finished(chart: Any) -> Any:
    """An Altair chart in the page's theme, which a notebook shows with no network."""
    return offline(themed(chart))


def spec_of(chart: Any) -> Spec:
    """An Altair chart as a Vega-Lite specification."""
    # Validation takes longer than all the analyses together, so the tests do it.
    return chart.to_dict(validate=False)


def packed(spec: Spec) -> Spec:
    """With each table of rows as columns, which takes about a third of the room. figures.js unpacks it."""
    tables = {name: rows for name, rows in spec.get("datasets", {}).items() if _is_table(rows)}
    return spec | {
        "datasets": {name: rows for name, rows in spec.get("datasets", {}).items() if name not in tables},
        "tables": {
            name: columns({f: [row[f] for row in rows] for f in rows[0]}) for name, rows in tables.items()
        },
    }


def unpacked(spec: Spec) -> Spec:
    """A copy of the specification that `packed` was given."""
    plain = deepcopy(spec)
    for name, table in plain.pop("tables", {}).items():
        cells = [[c["words"][at] for at in c["values"]] if "words" in c else c["values"] for c in table]
        fields = [column["name"] for column in table]
        plain["datasets"][name] = [dict(zip(fields, row, strict=True)) for row in zip(*cells, strict=True)]
    return plain


def chart_of(spec: Spec) -> Any:
    """A packed specification as an Altair chart."""
    plain = unpacked(spec)
    kinds = {"layer": alt.LayerChart, "hconcat": alt.HConcatChart, "vconcat": alt.VConcatChart}
    kinds |= {"concat": alt.ConcatChart, "facet": alt.FacetChart}
    datasets = plain.pop("datasets", {})  # Altair would check each cell against its schema.
    chart = next((kind for key, kind in kinds.items() if key in plain), alt.Chart).from_dict(plain, False)
    chart.datasets = datasets
    return offline(chart)


def columns(table: Mapping[str, Sequence]) -> list[dict[str, Any]]:
    """Text that repeats is kept once, in `words`, and `values` then holds its places there."""
    return [{"name": name} | _column(values) for name, values in table.items()]


def _column(values: Sequence) -> dict[str, Any]:
    if all(isinstance(value, str) for value in values) and 2 * len(set(values)) <= len(values):
        places = {word: place for place, word in enumerate(dict.fromkeys(values))}
        return {"words": list(places), "values": [places[value] for value in values]}
    return {"values": list(values)}


def _is_table(rows: Any) -> bool:
    return bool(rows) and all(isinstance(row, dict) and row.keys() == rows[0].keys() for row in rows)

"""Charts as Vega-Lite specifications, and their data packed for the page."""

from collections.abc import Mapping, Sequence
from typing import Any

from caseback.charts.charts import themed
from caseback.charts.notebook import offline
from caseback.report.analysis import Outcome

Spec = dict[str, Any]


def figures_of(outcome: Outcome) -> dict[str, Any]:
    """A study's Altair charts, by name."""
    if outcome.analysis is None:
        return {}
    drawn = outcome.study.module("figures").figures(outcome.analysis)
    return {id: offline(themed(chart)) for id, chart in drawn.items()}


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

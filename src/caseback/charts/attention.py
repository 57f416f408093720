"""Where a head looks, drawn for whichever of many heads the reader selects."""

import string
from collections.abc import Sequence

import altair as alt
import numpy as np
import pandas as pd

from caseback import formats
from caseback.charts import charts

# A weight is written as one of these characters, so that every head's pattern fits on the page.
_LEVELS = (string.digits + string.ascii_letters)[:51]
SHADES = {"domain": [0, 1], "range": ["rgba(138,143,152,0.1)", charts.BLUE], "interpolate": "rgb"}


def patterns(
    heads: pd.DataFrame,
    weights: np.ndarray,
    tokens: Sequence[str],
    selection: alt.Parameter,
    colour: alt.Color,
) -> alt.Chart:
    """Of `weights` [head, query, key], to the nearest 0.02, the head that `selection` picks.

    `heads` has a row for each, with the fields that the selection reads. `colour` encodes the field `weight`.
    """
    query, key = np.tril_indices(len(tokens))
    levels = np.rint(weights[:, query, key].astype(float) * (len(_LEVELS) - 1)).astype(int)
    cells = ["".join(row) for row in np.array(list(_LEVELS))[levels]]
    labels = alt.param(name="tokens", value=[formats.token(token) for token in tokens])

    def axis(angle: int) -> alt.Axis:
        return alt.Axis(
            labelExpr="tokens[datum.value]", labelAngle=angle, labelLimit=80, ticks=False, domain=False
        )

    return (
        charts.chart(heads.assign(cells=cells), height=max(12 * len(tokens), 200))
        .transform_filter(selection)
        .transform_calculate(cell="sequence(length(datum.cells))")
        .transform_flatten(["cell"])
        # Row q of a triangle starts at cell q(q + 1)/2.
        .transform_calculate(query="floor((sqrt(8 * datum.cell + 1) - 1) / 2)")
        .transform_calculate(
            key="datum.cell - datum.query * (datum.query + 1) / 2",
            weight=f"indexof('{_LEVELS}', datum.cells[datum.cell]) / {len(_LEVELS) - 1}",
        )
        .transform_calculate(looking="tokens[datum.query]", at="tokens[datum.key]")
        .mark_rect()
        .encode(
            alt.X("key:O", title="The token looked at", axis=axis(-90)),
            alt.Y("query:O", title="The token that looks", axis=axis(0)),
            colour,
            tooltip=[*(f"{field}:O" for field in heads.columns), "looking:N", "at:N", "weight:Q"],
        )
        .add_params(labels)
    )

"""The figure of a claim whose study draws none."""

import altair as alt
import pandas as pd

from caseback.charts import charts
from caseback.claims.findings import Finding
from caseback.claims.plan import Claim
from caseback.migration import RULES

_ROW = 34  # pixels


def against_its_marks(claim: Claim, finding: Finding) -> alt.LayerChart:
    """The estimate with its 95% interval, beside each control, the twin and the thresholds."""
    low, high = finding.interval or (None, None)
    rows = [{"what": "the model", "value": finding.estimate, "low": low, "high": high}]
    controls = {name: got for name, got in finding.controls.items() if name not in claim.side_controls}
    if claim.rule not in RULES:  # Earlier claims do not say which controls test another statistic.
        rows += [{"what": f"control: {name}", "value": got.null} for name, got in controls.items()]
    rows += [{"what": "the untrained twin", "value": finding.twin}] * (finding.twin is not None)
    height = _ROW * (len(rows) + 1)
    is_the_model = alt.datum.what == "the model"
    base = charts.chart(pd.DataFrame(rows), height).encode(
        alt.Y("what:N", title=None, sort=[row["what"] for row in rows], axis=alt.Axis(tickCount=len(rows))),
        color=alt.condition(is_the_model, alt.value(charts.BLUE), alt.value(charts.GREY)),
    )
    points = base.mark_circle(size=90, opacity=1).encode(
        alt.X("value:Q", title=claim.statistic), tooltip=["what:N", "value:Q", "low:Q", "high:Q"]
    )
    span = base.mark_rule(strokeWidth=2).encode(alt.X("low:Q", title=claim.statistic), x2="high:Q")
    marks = next(iter(claim.criteria.values())).thresholds
    return alt.layer(points, span, *(charts.guide(height, "threshold", x=mark) for mark in marks))

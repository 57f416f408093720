"""The figure of a claim whose study draws none."""

import altair as alt
import pandas as pd

from caseback.charts import charts
from caseback.claims.findings import Finding
from caseback.claims.plan import Claim
from caseback.migration import RULES

_ROW = 34  # pixels


def against_its_marks(claim: Claim, finding: Finding) -> alt.LayerChart:
    """The estimate that decided, with its 95% interval, beside each control, the twin and the thresholds."""
    first = next(iter(claim.criteria))
    name = next(iter(finding.refuting(claim)), first)
    wanted, result = claim.criteria[name], finding.criteria[name]
    low, high = result.interval or (None, None)
    rows = [{"what": "the model", "value": result.value, "low": low, "high": high}]
    controls = {key: got for key, got in finding.controls.items() if key not in claim.side_controls}
    # Controls test the first criterion, and earlier claims do not say which test another.
    if name == first and claim.rule not in RULES:
        rows += [
            {"what": f"control: {key.replace('_', ' ')}", "value": controls[key].null} for key in controls
        ]
    rows += [{"what": "the untrained twin", "value": result.twin}] * (result.twin is not None)
    height = _ROW * (len(rows) + 1)
    is_the_model = alt.datum.what == "the model"
    base = charts.chart(pd.DataFrame(rows), height).encode(
        alt.Y("what:N", title=None, sort=[row["what"] for row in rows], axis=alt.Axis(tickCount=len(rows))),
        color=alt.condition(is_the_model, alt.value(charts.BLUE), alt.value(charts.GREY)),
    )
    points = base.mark_circle(size=90, opacity=1).encode(
        alt.X("value:Q", title=wanted.statistic), tooltip=["what:N", "value:Q", "low:Q", "high:Q"]
    )
    span = base.mark_rule(strokeWidth=2).encode(alt.X("low:Q", title=wanted.statistic), x2="high:Q")
    marks = wanted.thresholds
    return alt.layer(points, span, *(charts.guide(height, "threshold", x=mark) for mark in marks))

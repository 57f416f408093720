"""The one rule that turns a measurement into a verdict."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from caseback.claims.findings import ControlResult, CriterionResult, Finding, Measurement, Verdict
from caseback.claims.plan import Claim

ALPHA = 0.05


def judge(id: str, study: str, claim: Claim, measured: Measurement, captures: list[str]) -> Finding:
    """The finding for the claim `id`. A value that is missing or not finite is an error, never a verdict."""
    criteria = {
        name: CriterionResult(value=got.value, interval=got.interval, met=criterion.met_by(got.value))
        for name, criterion in claim.criteria.items()
        if (got := measured.estimates.get(name))
    }
    controls = {
        name: ControlResult(null=test.null, p=test.p, beaten=bool(test.p <= ALPHA and test.cleared))
        for name in claim.controls
        if (test := measured.controls.get(name))
    }
    gates = {
        name: CriterionResult(value=measured.gates[name], met=gate.met_by(measured.gates[name]))
        for name, gate in claim.gates.items()
        if name in measured.gates
    }
    closed = [
        _shortfall(claim.gates[n].statistic, g.value, claim.gates[n].requirement)
        for n, g in gates.items()
        if not g.met
    ]
    missing = [
        *(claim.criteria.keys() - criteria),
        *(claim.controls.keys() - controls),
        *(claim.gates.keys() - gates),
    ]
    empty = [claim.gates[name].statistic for name, gate in gates.items() if gate.value == 0]
    verdict: Verdict
    if closed or measured.untestable:
        verdict, reason = "untestable", " ".join(closed) or measured.untestable
    elif missing and empty:  # A user's plan can lower a gate until nothing passes through it.
        verdict, reason = "untestable", f"There is nothing to measure ({empty[0]}: 0)."
    elif missing:
        raise ValueError(f"The analysis of {id} left out part of its plan: {sorted(missing)}.")
    else:
        verdict, reason = _weigh(claim, criteria, controls)
    first = criteria.get(next(iter(claim.criteria)))
    hardest = max(controls.values(), key=lambda control: (not control.beaten, control.p), default=None)
    return Finding(
        id=id,
        study=study,
        verdict=verdict,
        registered=claim.registered,
        evidence=claim.evidence,
        estimate=first.value if first else None,
        interval=first.interval if first else None,
        null=hardest.null if hardest else None,
        p=hardest.p if hardest else None,
        n=measured.n,
        depth=measured.depth,
        reason=reason,
        captures=captures,
        criteria=criteria,
        controls=controls,
        gates=gates,
        details={name: _plain(value) for name, value in measured.details.items()},
    )


def adjusted(findings: Sequence[Finding]) -> list[Finding]:
    """The findings with Benjamini–Hochberg values in `q`. They inform the reader, and change no verdict."""
    tested = {f.id: f.p for f in findings if f.p is not None and f.verdict != "untestable"}
    q = dict(zip(tested, stats.false_discovery_control(list(tested.values())).tolist(), strict=True))
    return [finding.model_copy(update={"q": q.get(finding.id)}) for finding in findings]


def _weigh(
    claim: Claim, criteria: dict[str, CriterionResult], controls: dict[str, ControlResult]
) -> tuple[Verdict, str | None]:
    unmet = [(claim.criteria[name], result) for name, result in criteria.items() if not result.met]
    refuting = [(wanted, got) for wanted, got in unmet if got.interval and wanted.missed_by(got.interval)]
    reasons = [
        _shortfall(wanted.statistic, got.value, wanted.requirement) for wanted, got in refuting or unmet
    ]
    if refuting:
        return "refuted", " ".join([*reasons, "The whole interval misses."])
    for name, control in controls.items():
        if not control.beaten:
            how = f"p = {control.p:.2g}" if control.p > ALPHA else "the lead is within the margin of chance"
            reasons.append(f"It does not beat {claim.controls[name]} ({how}).")
    return ("inconclusive", " ".join(reasons)) if reasons else ("supported", None)


def _shortfall(statistic: str, value: float, requirement: str) -> str:
    return f"{statistic[0].upper()}{statistic[1:]}: {value:.3g}, where the plan asks for {requirement}."


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value

"""The rule that turns a measurement into a verdict. See docs/verdicts.md."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

from caseback.claims import caveats, shortfall
from caseback.claims.findings import ControlResult, CriterionResult, Finding, Measurement, Verdict
from caseback.claims.plan import Claim, Criterion
from caseback.maths.intervals import Estimate
from caseback.maths.nulls import Control
from caseback.migration import bounds_that_judged

ALPHA = 0.05


def judge(
    id: str,
    study: str,
    claim: Claim,
    measured: Measurement,
    captures: list[str],
    settings: Mapping[str, Any] | None = None,
) -> Finding:
    """The finding for the claim `id`. A value that is missing or not finite is an error, never a verdict.

    With the study's `settings`, an inconclusive finding can say what to raise one to.
    """
    claim = claim.with_controls(measured.controls)
    criteria = {
        name: _compared(got, criterion, measured.twin.get(name))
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
    verdict: Verdict = "untestable"
    needed = caveat = None
    if not (reason := _obstacle(id, claim, measured, gates)):
        verdict, reason = _weigh(claim, criteria, controls)
    if verdict != "untestable":
        caveat = caveats.caveat(claim, criteria, measured.retrial)
    if verdict == "inconclusive":
        needed, advice = shortfall.advice(study, claim, measured, criteria, controls, settings or {})
        reason = f"{reason} {advice}"
    first = criteria.get(next(iter(claim.criteria)))
    of_first = [control for name, control in controls.items() if name not in claim.side_controls]
    hardest = max(of_first, key=lambda control: (not control.beaten, control.p), default=None)
    return Finding(
        id=id,
        study=study,
        verdict=verdict,
        registered=claim.registered,
        evidence=claim.evidence,
        statistic=claim.statistic,
        estimate=first.value if first else None,
        interval=first.interval if first else None,
        twin=first.twin if first else None,
        null=hardest.null if hardest else None,
        p=hardest.p if hardest else None,
        n=measured.n,
        depth=measured.depth,
        reason=reason,
        needed=needed,
        caveat=caveat,
        captures=captures,
        criteria=criteria,
        controls=controls,
        gates=gates,
        details={name: _plain(value) for name, value in measured.details.items()},
    )


def disagreements(claim: Claim, finding: Finding) -> list[str]:
    """The fields of a stored finding that its own numbers do not give under `claim`."""
    estimates = {
        # Without bounds, an estimate that was not cleared had too few items.
        name: Estimate(
            got.value, got.interval, bounds_that_judged(claim.rule, dict(got)), None if got.cleared else 1
        )
        for name, got in finding.criteria.items()
    }
    controls = {name: Control(got.null, got.p, got.beaten) for name, got in finding.controls.items()}
    gates = {name: gate.value for name, gate in finding.gates.items()}
    untestable = finding.reason if finding.verdict == "untestable" else None
    stored = Measurement(estimates, controls, gates, finding.n, finding.depth, untestable)
    try:
        again = judge(finding.id, finding.study, claim, stored, finding.captures)
    except ValueError:
        return ["verdict"]
    fields = ["verdict", "evidence", "estimate", "null", "p", "controls", "gates"]
    return [name for name in fields if again[name] != finding[name]] + ["rule"] * (claim.rule != finding.rule)


def adjusted(findings: Sequence[Finding]) -> list[Finding]:
    """The findings with Benjamini–Hochberg values in `q`. They inform the reader, and change no verdict."""
    tested = {f.id: f.p for f in findings if f.p is not None and f.verdict != "untestable"}
    q = dict(zip(tested, stats.false_discovery_control(list(tested.values())).tolist(), strict=True))
    return [finding.model_copy(update={"q": q.get(finding.id)}) for finding in findings]


def _compared(got: Estimate, wanted: Criterion, twin: float | None) -> CriterionResult:
    met = wanted.met_by(got.value)
    # An estimate that counts no items was made by hand. The ends of its interval err on the wide side.
    bounds = got.bounds or (got.interval if got.items is None else None)
    interval = got.interval
    if bounds is None:
        cleared = met and (got.items is None or not wanted.thresholds)
    else:
        cleared = met and all(map(wanted.met_by, bounds))
        if interval:  # Shown inside a bound, it would seem to contradict the verdict.
            interval = min(interval[0], bounds[0]), max(interval[1], bounds[1])
    return CriterionResult(
        value=got.value, interval=interval, met=met, bounds=bounds, cleared=cleared, twin=twin
    )


def _obstacle(id: str, claim: Claim, measured: Measurement, gates: dict[str, CriterionResult]) -> str | None:
    """Why the claim is untestable, if it is."""
    if closed := [_missed(claim.gates[name], gate) for name, gate in gates.items() if not gate.met]:
        return " ".join(closed)
    if measured.untestable:
        return measured.untestable
    missing = [
        *(claim.criteria.keys() - measured.estimates.keys()),
        *(claim.controls.keys() - measured.controls.keys()),
        *(claim.gates.keys() - gates.keys()),
    ]
    if not missing:
        return None
    # A user's plan can lower a gate until nothing passes through it.
    if empty := [claim.gates[name].statistic for name, gate in gates.items() if gate.value == 0]:
        return f"There is nothing to measure ({empty[0]}: 0)."
    raise ValueError(f"The analysis of {id} left out part of its plan: {sorted(missing)}.")


def _weigh(
    claim: Claim, criteria: dict[str, CriterionResult], controls: dict[str, ControlResult]
) -> tuple[Verdict, str | None]:
    refuting, doubts = [], []
    for name, got in criteria.items():
        wanted = claim.criteria[name]
        if got.refutes(wanted):
            refuting.append(_missed(wanted, got))
        elif not got.met:
            doubts.append(_missed(wanted, got))
        elif not got.cleared:
            doubts.append(_uncleared(wanted, got))
    if refuting:
        return "refuted", " ".join([*refuting, "Its one-sided 95% bound misses too."])
    for name, control in controls.items():
        if not control.beaten:
            how = f"p = {control.p:.2g}" if control.p > ALPHA else "the lead is within the margin of chance"
            doubts.append(f"It does not beat {claim.controls[name]} ({how}).")
    return ("inconclusive", " ".join(doubts)) if doubts else ("supported", None)


def _missed(wanted: Criterion, got: CriterionResult) -> str:
    return f"{_reading(wanted, got)}, where the plan asks for {wanted.requirement}."


def _uncleared(wanted: Criterion, got: CriterionResult) -> str:
    if got.bounds is None:
        return f"{_reading(wanted, got)}, but there are too few items to bound it."
    bound = next(end for end in got.bounds if not wanted.met_by(end))
    return (
        f"{_reading(wanted, got)}, but its one-sided 95% bound is {bound:.3g}, "
        f"where the plan asks for {wanted.requirement}."
    )


def _reading(wanted: Criterion, got: CriterionResult) -> str:
    return f"{wanted.statistic[0].upper()}{wanted.statistic[1:]}: {got.value:.3g}"


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value

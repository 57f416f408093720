"""From captures to findings, with no model."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from types import MappingProxyType

from caseback.claims.findings import Finding, Measurement
from caseback.claims.plan import StudyPlan
from caseback.claims.verdict import adjusted, judge
from caseback.errors import CasebackWarning, describe_failure
from caseback.planning import catalogue
from caseback.planning.rechecking import recheck
from caseback.report import privacy
from caseback.store.folder import MANIFEST, Folder
from caseback.store.manifest import Findings, Manifest
from caseback.store.setup import Setup
from caseback.studies.notes import Notes
from caseback.studies.study import Analysis, Study, capture_names


@dataclass(frozen=True)
class Outcome:
    """One study's results. `analysis` is None if it failed, or if the model lacks a part that it needs."""

    study: Study
    plan: StudyPlan
    analysis: Analysis | None = None
    findings: dict[str, Finding] = field(default_factory=dict)
    error: str | None = None
    setup: Setup | None = None  # what the analysis was given

    @cached_property
    def notes(self) -> Notes:
        """What the study tells the page beyond its findings."""
        take_notes = self.study.hook("notes", "notes")
        return take_notes(self.setup, self.analysis, self.findings) if take_notes and self.setup else Notes()


_NONE: Mapping[str, Outcome] = MappingProxyType({})


def analyse_run(folder: Folder, manifest: Manifest, known: Mapping[str, Outcome] = _NONE) -> list[Outcome]:
    """Every study's results. Whether a claim is registered is worked out again, and not read."""
    again = recheck(manifest.plan, manifest.built_in)
    manifest.check_plan_hash()
    if again.mismarked:
        warnings.warn(
            f"{folder.path / MANIFEST} is wrong about whether {', '.join(again.mismarked)} is as registered. "
            "That was worked out again, and `caseback verify` says what differs.",
            CasebackWarning,
            stacklevel=2,
        )
    return analyse_plan(folder, manifest.model_copy(update={"plan": again.plan}), known)


def analyse_plan(folder: Folder, manifest: Manifest, known: Mapping[str, Outcome] = _NONE) -> list[Outcome]:
    """Every study's results under the plan as it stands, with p-values adjusted over the whole run.

    An outcome that is `known` from these same captures is not worked out again.
    """
    return with_adjusted_p(
        [
            known[name]
            if name in known and known[name].plan == plan
            else analyse_study(folder, manifest, name)
            for name, plan in manifest.plan.studies.items()
        ]
    )


def with_adjusted_p(outcomes: list[Outcome]) -> list[Outcome]:
    """The outcomes, with each p-value adjusted over all of them."""
    judged = {f.id: f for f in adjusted([f for outcome in outcomes for f in outcome.findings.values()])}
    return [replace(outcome, findings={id: judged[id] for id in outcome.findings}) for outcome in outcomes]


def analyse_study(folder: Folder, manifest: Manifest, name: str) -> Outcome:
    """One study's results from its captures. If its analysis raises, the outcome holds the error."""
    study, plan = catalogue.find(name), manifest.plan.studies[name]
    if reason := manifest.unsupported.get(name):
        return _untestable(study, plan, reason)
    shown = partial(privacy.shown_error, manifest.plan, name)
    wanted = [c for other in (*plan.needs, name) for c in capture_names(other, manifest.plan.studies[other])]
    lost = {c: shown(manifest.failed[c]) for c in wanted if c.endswith(".twin") and c in manifest.failed}
    used = [capture for capture in wanted if capture not in lost]
    if name in manifest.failed or not set(used) <= set(manifest.captures):
        unfinished = "The run stopped before this study was captured. Run the same command to finish it."
        return Outcome(study, plan, error=shown(manifest.failed.get(name, unfinished)))
    setup = Setup(
        plan, {capture: folder.read_capture(capture, manifest.captures[capture]) for capture in used}
    )
    no_twin = f"The untrained twin could not be measured. {next(iter(lost.values()), '')}"
    try:
        analysis = study.module("analyse").analyse(setup)
        findings = {}
        for id, claim in plan.claims.items():
            needs_twin = lost and "twin" in claim.controls
            measured = Measurement(untestable=no_twin) if needs_twin else analysis.measurements[id]
            findings[id] = judge(id, name, claim, measured, used, plan.settings)
    except Exception as error:  # One study's fault must not cost the others their results.
        if isinstance(error, KeyError) and any(error.args == (capture,) for capture in lost):
            return _untestable(study, plan, no_twin)
        return Outcome(study, plan, error=shown(describe_failure(error)))
    return Outcome(study, plan, analysis, findings, setup=setup)


def _untestable(study: Study, plan: StudyPlan, reason: str) -> Outcome:
    unmeasured = Measurement(untestable=reason)
    findings = {id: judge(id, study.name, claim, unmeasured, []) for id, claim in plan.claims.items()}
    return Outcome(study, plan, None, findings)


def collected(outcomes: list[Outcome]) -> Findings:
    """The outcomes as findings.json holds them."""
    return Findings(
        findings=[finding for outcome in outcomes for finding in outcome.findings.values()],
        failed={outcome.study.name: outcome.error for outcome in outcomes if outcome.error},
    )

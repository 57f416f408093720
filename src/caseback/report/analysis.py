"""From a study's captures to its findings, with no model."""

from dataclasses import dataclass, field
from functools import partial

from caseback.claims.findings import Finding, Measurement
from caseback.claims.plan import ROLE_TITLES, StudyPlan
from caseback.claims.verdict import judge
from caseback.errors import describe_failure
from caseback.report import privacy
from caseback.store.folder import Folder
from caseback.store.manifest import Manifest
from caseback.store.setup import Setup
from caseback.studies.study import Analysis, Study


@dataclass(frozen=True)
class Outcome:
    """One study's results. `analysis` is None if it failed, or if the model lacks a part that it needs."""

    study: Study
    plan: StudyPlan
    analysis: Analysis | None = None
    findings: dict[str, Finding] = field(default_factory=dict)
    error: str | None = None
    setup: Setup | None = None  # what the analysis was given


def analyse_study(folder: Folder, manifest: Manifest, study: Study) -> Outcome:
    """If the analysis raises, the outcome holds the error.

    If only another role's capture failed, the claims that have that role as a control are untestable.
    """
    name, plan = study.name, manifest.plan.studies[study.name]
    if reason := manifest.unsupported.get(name):
        return _untestable(study, plan, reason)
    shown = partial(privacy.shown_error, manifest.plan, name)
    roles = manifest.plan.captures_read_by(name)
    lost = {
        capture: f"The {ROLE_TITLES[role]} could not be measured. {shown(manifest.failed[capture])}"
        for capture, role in roles.items()
        if role != "model" and capture in manifest.failed
    }
    used = [capture for capture in roles if capture not in lost]
    if name in manifest.failed or not set(used) <= set(manifest.captures):
        unfinished = "The run stopped before this study was captured. Run the same command to finish it."
        return Outcome(study, plan, error=shown(manifest.failed.get(name, unfinished)))
    setup = Setup(
        plan, {capture: folder.read_capture(capture, manifest.captures[capture]) for capture in used}
    )
    try:
        analysis, findings = study.analyse(setup), {}
        for id, claim in plan.claims.items():
            why = next((why for capture, why in lost.items() if roles[capture] in claim.controls), None)
            measured = Measurement(untestable=why) if why else analysis.measurements[id]
            findings[id] = judge(id, name, claim, measured, used, plan.settings)
    except Exception as error:  # One study's fault must not cost the others their results.
        if isinstance(error, KeyError) and (missed := [c for c in lost if error.args == (c,)]):
            return _untestable(study, plan, lost[missed[0]])
        return Outcome(study, plan, error=shown(describe_failure(error)))
    return Outcome(study, plan, analysis, findings, setup=setup)


def _untestable(study: Study, plan: StudyPlan, reason: str) -> Outcome:
    unmeasured = Measurement(untestable=reason)
    findings = {id: judge(id, study.name, claim, unmeasured, []) for id, claim in plan.claims.items()}
    return Outcome(study, plan, None, findings)

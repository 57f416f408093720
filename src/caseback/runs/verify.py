"""Checking a run folder against itself: hashes first, then the registration and every number, recomputed."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from caseback.hashing import digest
from caseback.inputs import arguments
from caseback.planning.rechecking import Recheck, recheck
from caseback.report.analysis import analyse_plan, collected
from caseback.report.page import builder_digest, embedded_findings, page_of, without_findings
from caseback.report.report import Report
from caseback.report.rows import rows_of
from caseback.store import replacing
from caseback.store.folder import FINDINGS, MANIFEST, PAGE, DamagedRunError, Folder
from caseback.store.manifest import Findings, Manifest
from caseback.studies.study import capture_names

_MOST_NAMED = 5


@dataclass
class Verification:
    """True if nothing is wrong. `checked` says what was shown; each problem names what changed."""

    checked: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # what could not be checked in this run
    limits: list[str] = field(default_factory=list)  # what no run's folder can show

    def __bool__(self) -> bool:
        return not self.problems

    @property
    def conclusion(self) -> str:
        """One line, which says what was not checked."""
        if self.problems:
            return "Not verified."
        missed = f"Not checked: {'; '.join([*self.unchecked, *self.limits])}."
        return f"Verified in part. {missed}" if self.unchecked else f"{missed} Everything else: Verified."

    @contextmanager
    def noting_damage(self) -> Iterator[None]:
        """Note a damaged file as a problem, and go on."""
        try:
            yield
        except DamagedRunError as error:
            self.problems.append(str(error))


def verify(path: str | os.PathLike) -> Verification:
    """Check every hash, recompute each finding and whether it is registered, and compare with the page."""
    folder, result = Folder(arguments.path(path, "path")), Verification()
    with result.noting_damage():
        manifest = folder.manifest()
        if replacing.is_being_replaced(folder):
            raise DamagedRunError(
                "A rerun was stopped while it was moved into place. `caseback report` ends that."
            )
        with result.noting_damage():
            manifest.check_plan_hash()
        for name, record in manifest.captures.items():
            with result.noting_damage():
                folder.read_capture(name, record)
        if result:
            result.checked.append(f"The plan and {len(manifest.captures)} captures match their hashes.")
            result.limits.append(f"that the captures came from {manifest.model.title}, under this plan")
            again = recheck(manifest.plan, manifest.built_in)
            _check_registration(again, result)
            _check_studies(manifest, result)
            _check_results(folder, manifest.model_copy(update={"plan": again.plan}), result)
    return result


def _check_registration(again: Recheck, result: Verification) -> None:
    claims = {id: claim for study in again.plan.studies.values() for id, claim in study.claims.items()}
    for id in again.mismarked:
        if claims[id].registered:
            result.problems.append(f"{MANIFEST} calls {id} exploratory, and it is as registered.")
        else:
            result.problems.append(f"{MANIFEST} calls {id} registered, and it is not. {claims[id].change}")
    result.problems += [f"{MANIFEST} lacks the built-in claim {id}." for id in again.missing]
    if again.plan.registration:
        result.limits.append("the date of the registration")
    if again.undecided:
        result.unchecked.append(
            f"the registration of {_some(again.undecided)}, which rests on another version's built-in plan"
        )
    elif result:
        result.checked.append("Each claim is registered or exploratory as the run says.")


def _check_studies(manifest: Manifest, result: Verification) -> None:
    for name, plan in manifest.plan.studies.items():
        captured = manifest.captures.keys() >= set(capture_names(name, plan))
        if captured and (name in manifest.unsupported or manifest.failed.keys() & {name, f"{name}.twin"}):
            result.problems.append(
                f"{MANIFEST} says that {name} could not be captured, and lists its captures."
            )


def _check_results(folder: Folder, manifest: Manifest, result: Verification) -> None:
    if manifest.published is None:
        raise DamagedRunError("The run is unfinished: it has no page yet. Run the same command to finish it.")
    outcomes = analyse_plan(folder, manifest)
    recomputed, page = collected(outcomes), folder.read(PAGE)
    for name, expected in ((FINDINGS, manifest.published.findings), (PAGE, manifest.published.page)):
        if digest(folder.read(name)) != expected:
            result.problems.append(f"{name} has changed since it was written.")
    saved = {FINDINGS: folder.findings(), PAGE: embedded_findings(page)}
    for where, findings in saved.items():
        result.problems += _differences(where, findings, recomputed)
    if not result:
        return
    result.checked.append(
        f"{len(recomputed.findings)} findings, recomputed, equal {FINDINGS} and the page's."
    )
    if recomputed.failed:
        result.unchecked.append(f"{_some(list(recomputed.failed))}, for which the run has no findings")
    if builder_digest(outcomes) != manifest.published.builder:
        result.unchecked.append("the page's words, figures and receipt, which another version built")
        return
    report = Report(manifest, outcomes, rows_of(folder, manifest))
    for where, findings in saved.items():
        if findings and findings.failed.keys() != report.results.failed.keys():
            result.problems.append(f"{where} does not list the studies that failed.")
    if without_findings(page_of(report).encode()) == without_findings(page):
        result.checked.append("The page, rebuilt, is the same in every word and figure.")
    else:
        result.problems.append(f"{PAGE} is not the page that these captures give.")


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _differences(where: str, saved: Findings | None, recomputed: Findings) -> Iterator[str]:
    if saved is None:
        yield f"{where} holds no findings."
        return
    ours, theirs = ({f.id: f.model_dump() for f in side.findings} for side in (recomputed, saved))
    if len(theirs) < len(saved.findings):
        yield f"{where} holds a finding twice."
    for id in ours | theirs:
        if id not in ours or id not in theirs:
            yield f"{where} {'lacks' if id in ours else 'has an extra finding,'} {id}."
            continue
        if theirs[id]["rule"] == "estimate" and theirs[id]["statistic"] is None:  # Format 1 did not save it.
            del ours[id]["statistic"]
        if changed := [name for name, value in ours[id].items() if not _same(value, theirs[id][name])]:
            yield f"In {where}, {id} differs from its captures in: {', '.join(changed)}."


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-6, abs_tol=1e-9)
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(_same(ours[name], theirs[name]) for name in ours)
    if isinstance(ours, tuple) and isinstance(theirs, tuple):
        return all(map(_same, ours, theirs))
    return ours == theirs

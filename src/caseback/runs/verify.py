"""Checking a run folder against itself: hashes first, then the registration and every number, recomputed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pydantic import ValidationError

from caseback import migration
from caseback.claims.verdict import disagreements
from caseback.formats import counted
from caseback.inputs import arguments
from caseback.planning import catalogue
from caseback.planning.code import analysis_digest
from caseback.planning.rechecking import Recheck, recheck
from caseback.records import same_numbers
from caseback.report.chapter import Chapter, RunRecord
from caseback.report.draft import Draft
from caseback.report.page import builder_digest, embedded_findings, page_of, without_findings
from caseback.report.report import results_of
from caseback.report.stored import is_intact
from caseback.store.folder import FINDINGS, MANIFEST, PAGE, RECORD, DamagedRunError, Folder
from caseback.store.manifest import Findings, Manifest
from caseback.store.work import Work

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
    """Check every hash and each claim's registration, judge the stored numbers again, and recompute them.

    What cannot be recomputed, because a study's code is missing or has changed, is listed in `unchecked`.
    """
    folder, result = Folder(arguments.path(path, "path")), Verification()
    with result.noting_damage():
        manifest = folder.manifest()
        if Work(folder).is_moving():
            raise DamagedRunError(
                "A rerun was stopped while it was moved into place. `caseback report` ends that."
            )
        with result.noting_damage():
            manifest.check_plan_hash()
        for name, record in manifest.captures.items():
            with result.noting_damage():
                folder.read_capture(name, record)
        if result:
            result.checked.append(
                f"The plan and {counted(len(manifest.captures), 'capture')} match their hashes."
            )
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
        names = plan.captures(name).keys()
        if names <= manifest.captures.keys() and (
            name in manifest.unsupported or names & manifest.failed.keys()
        ):
            result.problems.append(
                f"{MANIFEST} says that {name} could not be captured, and lists its captures."
            )


def _check_results(folder: Folder, manifest: Manifest, result: Verification) -> None:
    if manifest.published is None:
        raise DamagedRunError("The run is unfinished: it has no page yet. Run the same command to finish it.")
    for file in (FINDINGS, PAGE, *[RECORD] * bool(manifest.published.record)):
        folder.read(file)
        if not is_intact(folder, manifest, file):
            result.problems.append(f"{file} has changed since it was written.")
    draft, page = Draft(folder, earlier=folder), folder.read(PAGE)
    stored = draft.stored
    fresh = draft.record(manifest).chapters
    # Other code may give the same numbers and put its reasons in other words.
    standing = {
        name: chapter for name, chapter in stored.chapters.items() if chapter.code != fresh[name].code
    }
    expected = results_of(manifest, RunRecord(chapters=fresh | standing))
    for where, saved in {FINDINGS: folder.findings(), PAGE: _embedded(page, manifest)}.items():
        result.problems += _differences(where, saved, expected)
    if result:
        _judge_again(manifest, stored, result)
    if result:
        _check_chapters(manifest, stored, draft, result)
    if not result:
        return
    if without_findings(page_of(draft.report(manifest, stored)).encode()) == without_findings(page):
        result.checked.append(f"The page, rebuilt from {RECORD}, is the same in every word and figure.")
    elif builder_digest() == manifest.published.builder:
        result.problems.append(f"{PAGE} is not the page that these captures give.")
    else:
        result.unchecked.append("the page's words, figures and receipt, which another version built")


def _embedded(page: bytes, manifest: Manifest) -> Findings | None:
    try:
        return Findings.model_validate(
            migration.findings(embedded_findings(page), manifest.plan.model_dump())
        )
    except (ValidationError, migration.NotAsSaved):
        return None


def _judge_again(manifest: Manifest, stored: RunRecord, result: Verification) -> None:
    for name, chapter in stored.chapters.items():
        for id, finding in chapter.findings.items():
            claim = manifest.plan.studies[name].claims[id]
            if changed := disagreements(claim, finding):
                result.problems.append(f"The stored numbers of {id} do not give its {', '.join(changed)}.")
    if result:
        count = sum(len(chapter.findings) for chapter in stored.chapters.values())
        result.checked.append(
            f"The stored numbers of {counted(count, 'finding')}, judged again, give their verdicts."
        )


def _check_chapters(manifest: Manifest, stored: RunRecord, draft: Draft, result: Verification) -> None:
    """With the very code that made a chapter, anything that differs is a problem."""
    fresh, not_recomputed, unlike = draft.record(manifest), draft.not_recomputed, list(draft.not_redrawn)
    is_same_builder = manifest.published and manifest.published.builder == builder_digest()
    for name, chapter in stored.chapters.items():
        study = catalogue.analyser(name, manifest.plan.studies[name])
        is_same_code = study is not None and chapter.code == analysis_digest(study)
        if name in not_recomputed:
            if is_same_code:
                result.problems.append(f"The captures of {name} do not give its findings.")
        elif not same_numbers(_content(chapter), _content(fresh.chapters[name])):
            if is_same_code and is_same_builder:
                result.problems.append(f"In {RECORD}, {name} is not what its captures give.")
            unlike.append(name)
    if count := sum(len(c.findings) for name, c in stored.chapters.items() if name not in not_recomputed):
        result.checked.append(f"{counted(count, 'finding')}, recomputed, equal {FINDINGS} and the page's.")
    for why in dict.fromkeys(not_recomputed.values()):
        names = _some([name for name in not_recomputed if not_recomputed[name] == why])
        result.unchecked.append(
            f"that the numbers of {names} follow from the captures (not recomputed: {why})"
        )
    if failed := [name for name, chapter in stored.chapters.items() if chapter.error]:
        result.unchecked.append(f"{_some(failed)}, for which the run has no findings")
    if unlike:
        result.unchecked.append(f"the words and figures of {_some(unlike)}, which other code made")
    if stored.remarks != fresh.remarks:
        if is_same_builder:
            result.problems.append(f"In {RECORD}, the remarks across studies are not what the captures give.")
        result.unchecked.append("the remarks across studies, which other code made")


def _content(chapter: Chapter) -> object:
    return chapter.model_dump(
        mode="json", exclude={"code": True, "findings": {"__all__": {"q", "registered"}}}
    )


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
        if changed := [name for name, value in ours[id].items() if not same_numbers(value, theirs[id][name])]:
            yield f"In {where}, {id} differs from its captures in: {', '.join(changed)}."

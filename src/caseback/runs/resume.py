"""What a new run may keep of the one that is already in its folder, and when it takes that one's place."""

import warnings
from collections import defaultdict
from collections.abc import Mapping

from caseback.claims.plan import Plan, StudyPlan
from caseback.errors import CasebackError, CasebackWarning
from caseback.hashing import digest, digest_json
from caseback.planning import catalogue
from caseback.planning.code import capture_digest
from caseback.planning.rechecking import recheck
from caseback.report.saved import Run
from caseback.runs.recording import place_of
from caseback.store.folder import Folder, capture_file
from caseback.store.manifest import CaptureRecord, DamagedRunError, Manifest
from caseback.store.work import WHOLE, Work
from caseback.studies.study import Study

_ELSEWHERE = "give --out another folder."


def capture_keys(run: Manifest, studies: Mapping[str, Study]) -> dict[str, str]:
    """A hash of each capture's inputs. Claims are not among them, so a new threshold runs no model."""
    keys: dict[str, str] = {}
    for name, study in run.plan.studies.items():
        inputs = study.model_dump(include={"text", "seed", "settings", "stimuli", "beside"})
        needs = [keys[capture] for capture in run.plan.captures_read_by(name) if capture in study.needs]
        shared = [run.model.fingerprint, capture_digest(studies[name]), inputs, needs]
        for capture, role in study.captures(name).items():
            base = run.base if "base" in (role, *study.beside) else None
            keys[capture] = digest_json([capture, base and base.fingerprint, shared])
    return keys


def begin(
    work: Work, fresh: Manifest, keys: Mapping[str, str], studies: Mapping[str, Study]
) -> tuple[Manifest, Folder]:
    """The manifest to go on from, and where to keep it: in `work`, if that spares the folder's own run.

    It has each capture whose key and bytes are unchanged, and every study that this run leaves alone.
    """
    folder, earlier = work.run, work.run.earlier_run()
    before, kept = earlier.captures if earlier else {}, {}
    for study, plan in fresh.plan.studies.items():
        is_reusable = all(studies[name].reusable for name in (*plan.needs, study))
        for name in plan.captures(study):
            if not is_reusable:
                work.forget(keys[name])
            elif name in before and before[name].key == keys[name] and _intact(folder, name, before[name]):
                work.forget(keys[name])
                kept[name] = before[name]
            elif (saved := work.kept(keys[name], WHOLE))[0]:
                kept[name] = CaptureRecord(key=keys[name], sha256=digest(saved[0][WHOLE]), fallbacks=saved[1])
    if earlier is None or not (earlier.published or before):
        return fresh.model_copy(update={"captures": kept}), folder
    others = _left_alone(earlier, fresh)
    _refuse_mixing(folder, earlier, fresh, others)
    for study, plan in others.items():
        for name in plan.captures(study).keys() & before.keys():
            if not _intact(folder, name, before[name]):
                raise CasebackError(f"The capture {name} in {folder.path} is damaged. Run {study} too.")
            kept[name] = before[name]
        if remade := [need for need in plan.needs if need in keys and kept.get(need) != before.get(need)]:
            raise CasebackError(
                f"{folder.path} holds {study}, which builds on a capture of {remade[0]} that this run "
                f"would replace. Run {study} too, or {_ELSEWHERE}"
            )
    _warn_of_replacing(folder, earlier, fresh, keys)
    captures = {name: kept[name] for name in (*before, *keys) if name in kept}
    is_spared = earlier.published or not before.items() <= captures.items()
    manifest = _joined(fresh, earlier, others).model_copy(update={"captures": captures})
    return manifest, work if is_spared else folder


def finish(work: Work, published: Manifest, keys: Mapping[str, str]) -> Run:
    """Put the run that is `published` in the place of the folder's own, unless that loses a study."""
    folder, earlier = work.run, work.run.manifest()
    lost = folder.studies_with_findings() & work.findings().failed.keys() - work.studies_with_findings()
    for name, study in published.plan.studies.items():
        if study.captures(name).keys() & published.failed.keys() & earlier.captures.keys():
            lost.add(name)
    if not (earlier.published and lost):
        work.move_in(unfinished=[key for name, key in keys.items() if name in published.failed])
        return Run(folder.path)
    for name, record in published.captures.items():  # so that it can be opened where it is
        work.write(capture_file(name), work.capture_bytes(name, record))
    names = ", ".join(sorted(lost))
    warnings.warn(
        f"{names} failed, so the finished run in {folder.path} was not replaced, and this one is in "
        f"{work.path}. Mend the fault, and run {names} again.",
        CasebackWarning,
        stacklevel=4,
    )
    return Run(work.path)


def _left_alone(earlier: Manifest, fresh: Manifest) -> dict[str, StudyPlan]:
    """The earlier studies that this run does not ask for, and of which there is something to show."""
    others = {}
    for name, study in earlier.plan.studies.items():
        is_measured = name in earlier.unsupported or study.captures(name).keys() & earlier.captures.keys()
        is_installed = name in catalogue.installed()
        is_shown = (
            (is_measured or name in earlier.failed) if is_installed else is_measured and earlier.published
        )
        if is_shown and name not in fresh.plan.studies:
            others[name] = study
    return others


def _refuse_mixing(folder: Folder, earlier: Manifest, fresh: Manifest, others: dict[str, StudyPlan]) -> None:
    earlier.check_plan_hash()
    before, now = earlier.model, fresh.model
    same_name = place_of(before.name) == place_of(now.name)
    both_alike = (before.untrained_seed is None) == (now.untrained_seed is None)
    if before.weights != now.weights and not (same_name and both_alike):
        raise CasebackError(f"{folder.path} holds a run of {before.title}. {_ELSEWHERE.capitalize()}")
    has_other_base = fresh.base and earlier.base and not fresh.base.is_like(earlier.base)
    based = [
        name for name, study in others.items() if has_other_base and "base" in (*study.roles, *study.beside)
    ]
    if unlike := based if now.is_like(before) else list(others):
        raise CasebackError(
            f"{folder.path} holds {', '.join(unlike)} from other weights, settings, hardware or package "
            f"versions. Run those studies too, or {_ELSEWHERE}"
        )
    registered = earlier.plan.registration.fixed.studies if earlier.plan.registration else {}
    bound = [name for name in others if name in registered]
    if bound and earlier.plan.registration != fresh.plan.registration:
        raise CasebackError(
            f"{folder.path} holds {', '.join(bound)} under another registration. "
            f"Give the same --plan or --registration, run those studies too, or {_ELSEWHERE}"
        )


def _joined(fresh: Manifest, earlier: Manifest, others: dict[str, StudyPlan]) -> Manifest:
    names = {name for study, plan in others.items() for name in (study, *plan.captures(study))}
    tables = {
        table: {name: value for name, value in getattr(earlier, table).items() if name in names}
        | getattr(fresh, table)
        for table in ("built_in", "unsupported", "failed", "fallbacks")
    }
    studies = dict(sorted((fresh.plan.studies | others).items(), key=lambda item: item[1].order))
    # This run may bring a registration that covers the other studies too.
    plan = recheck(Plan(studies=studies, registration=fresh.plan.registration), tables["built_in"]).plan
    base = (fresh.base or earlier.base) if "base" in plan.roles else None
    twin_seed = earlier.twin_seed if fresh.twin_seed is None and "twin" in plan.roles else fresh.twin_seed
    changes = {"plan": plan, "plan_hash": plan.digest, "base": base, "twin_seed": twin_seed}
    return fresh.model_copy(update=tables | changes)


def _intact(folder: Folder, name: str, record: CaptureRecord) -> bool:
    try:
        folder.read_capture(name, record)
    except DamagedRunError:
        return False
    return True


def _warn_of_replacing(folder: Folder, earlier: Manifest, fresh: Manifest, keys: Mapping[str, str]) -> None:
    by_reason = defaultdict(list)
    for name, now in fresh.plan.studies.items():
        captured = now.captures(name).keys() & earlier.captures.keys()
        if not captured or not (before := earlier.plan.studies.get(name)):
            continue
        is_remade = any(earlier.captures[capture].key != keys[capture] for capture in captured)
        has_other_base = fresh.base and earlier.base and not fresh.base.is_like(earlier.base)
        differs = {
            "model, hardware or package versions": not fresh.model.is_like(earlier.model),
            "base model": is_remade and has_other_base,
            "stimuli": before.stimuli != now.stimuli,
            "settings": before.settings != now.settings,
            "ordinary text": before.text != now.text,
            "seed": before.seed != now.seed,
            "claims": _as_stated(before) != _as_stated(now),
            "registration": earlier.plan.registration not in (None, fresh.plan.registration),
        }
        if (reasons := [reason for reason, holds in differs.items() if holds]) or is_remade:
            by_reason[", ".join(reasons) or "code, or the studies that it builds on"].append(name)
    for reason, names in by_reason.items():
        warnings.warn(
            f"This run replaces {', '.join(names)} in {folder.path}, and differs in: {reason}. "
            "To keep both, stop it and give another folder.",
            CasebackWarning,
            stacklevel=6,
        )


def _as_stated(study: StudyPlan) -> list[object]:
    return [claim.model_dump(exclude={"registered", "change"}) for claim in study.claims.values()]

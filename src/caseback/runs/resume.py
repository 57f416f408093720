"""What a new run may keep of the one that is already in its folder, and when it takes that one's place."""

import warnings
from collections import defaultdict
from contextlib import suppress

from caseback.claims.plan import Plan, StudyPlan
from caseback.errors import CasebackError, CasebackWarning
from caseback.hashing import digest_json
from caseback.model.record import ModelRecord
from caseback.planning.code import capture_digest
from caseback.planning.rechecking import recheck
from caseback.report.draft import Draft
from caseback.report.saved import Run
from caseback.runs.recording import place_of
from caseback.store import replacing, saved_parts
from caseback.store.folder import DamagedRunError, Folder, capture_file
from caseback.store.manifest import CaptureRecord, Manifest
from caseback.studies.study import Study

_ELSEWHERE = "give --out another folder."


def capture_keys(model: ModelRecord, studies: dict[str, Study], plan: Plan) -> dict[str, str]:
    """A hash of each capture's inputs. Claims are not among them, so a new threshold runs no model."""
    keys: dict[str, str] = {}
    for name, study in plan.studies.items():
        code = capture_digest(studies[name])
        inputs = study.model_dump(include={"text", "seed", "settings", "stimuli"})
        needs = [keys[need] for need in study.needs]
        for capture in study.captures(name):
            keys[capture] = digest_json([capture, model.fingerprint, code, inputs, needs])
    return keys


def with_earlier_frame(model: ModelRecord, folder: Folder) -> ModelRecord:
    """The record with the chat frame of a run in `folder`, since a template may print today's date."""
    for earlier in (folder.earlier_run(), folder.subfolder(replacing.RERUN).earlier_run()):
        frame = earlier.model.chat_frame if earlier else None
        if frame and model.chat_frame and frame.stands_for(model.chat_frame):
            return model.model_copy(update={"chat_frame": frame})
    return model


def begin(folder: Folder, fresh: Manifest, keys: dict[str, str], afresh: set[str]) -> tuple[Folder, Manifest]:
    """Where to work, and the manifest that is saved there. Beside a finished run, the place is `rerun/`.

    It keeps each capture whose key and bytes are unchanged, and every study that this run leaves alone.
    """
    if (earlier := folder.earlier_run()) is None:
        folder.save(fresh)
        return folder, fresh
    _refuse_mixing(folder, earlier, fresh)
    working = folder.subfolder(replacing.RERUN) if earlier.published else folder
    begun = working.earlier_run()
    manifest, wanted = (
        _with_studies_left_alone(fresh, earlier),
        _keys_left_alone(folder, earlier, fresh) | keys,
    )
    _warn_of_replacing(folder, earlier, fresh, keys)
    for other in (begun, earlier):
        if other and other.model.fingerprint == fresh.model.fingerprint:
            manifest = manifest.model_copy(update={"tuning": other.tuning})

    wanted = {name: "" if key in afresh else key for name, key in wanted.items()}
    for key in afresh:
        saved_parts.remove(working, key)
    present = begun.captures if begun else {}
    kept = {n: r for n, r in present.items() if r.key == wanted.get(n) and _intact(working, n, r)}
    for name in present.keys() - kept.keys():
        replacing.set_aside(folder, working, name, present[name])
    working.save(manifest.model_copy(update={"captures": kept}))
    for name in present.keys() - kept.keys():
        with suppress(OSError):
            working.inside(capture_file(name)).unlink()
    for name, key in wanted.items():
        if name not in kept and (found := _made_before(folder, earlier, name, key)):
            kept[name], data = found
            working.write(capture_file(name), data)
    order = [*earlier.captures, *wanted]
    manifest = manifest.model_copy(update={"captures": {name: kept[name] for name in order if name in kept}})
    working.save(manifest)
    return working, manifest


def finish(folder: Folder, working: Folder, draft: Draft) -> Run:
    """Write the findings and the page. A rerun then replaces the folder's run, unless that loses a study."""
    finished = Run(working.path)
    if not finished.manifest.failed:
        saved_parts.remove(working)
    draft.publish(finished.manifest)
    finished = Run(working.path)
    if working != folder:
        unjudged = folder.studies_with_findings() & set(finished.failed) - working.studies_with_findings()
        twins = {name for name in finished.manifest.failed if name.endswith(".twin")}
        untwinned = {
            name.removesuffix(".twin") for name in twins if (folder.path / capture_file(name)).exists()
        }
        if lost := sorted(unjudged | untwinned):
            warnings.warn(
                f"{', '.join(lost)} failed, so the finished run in {folder.path} was not replaced, "
                f"and this one is in {working.path}. Mend the fault, and run {', '.join(lost)} again.",
                CasebackWarning,
                stacklevel=3,
            )
            return finished
        replacing.replace_with_rerun(folder)
        finished = Run(folder.path)
    replacing.drop_spares_in_use(folder, finished.manifest)
    return finished


def _refuse_mixing(folder: Folder, earlier: Manifest, fresh: Manifest) -> None:
    earlier.check_plan_hash()
    before, now = earlier.model, fresh.model
    same_name = place_of(before.name) == place_of(now.name)
    both_alike = (before.untrained_seed is None) == (now.untrained_seed is None)
    if before.weights != now.weights and not (same_name and both_alike):
        raise CasebackError(f"{folder.path} holds a run of {before.title}. {_ELSEWHERE.capitalize()}")
    others = list(_left_alone(earlier, fresh))
    if others and before.fingerprint != now.fingerprint:
        raise CasebackError(
            f"{folder.path} holds {', '.join(others)} from other weights, settings or package versions. "
            f"Run those studies too, or {_ELSEWHERE}"
        )
    registered = earlier.plan.registration.fixed.studies if earlier.plan.registration else {}
    if earlier.plan.registration != fresh.plan.registration and (
        bound := [n for n in others if n in registered]
    ):
        raise CasebackError(
            f"{folder.path} holds {', '.join(bound)} under another registration. "
            f"Give the same --plan, run those studies too, or {_ELSEWHERE}"
        )


def _left_alone(earlier: Manifest, fresh: Manifest) -> dict[str, StudyPlan]:
    tried = {*earlier.captures, *earlier.failed, *earlier.unsupported} - fresh.plan.studies.keys()
    return {name: study for name, study in earlier.plan.studies.items() if name in tried}


def _with_studies_left_alone(fresh: Manifest, earlier: Manifest) -> Manifest:
    others = _left_alone(earlier, fresh)

    def joined(before: dict, now: dict) -> dict:
        return {name: value for name, value in before.items() if name.removesuffix(".twin") in others} | now

    studies = dict(sorted((fresh.plan.studies | others).items(), key=lambda item: item[1].order))
    built_in = joined(earlier.built_in, fresh.built_in)
    # This run may bring a registration that covers the other studies too.
    whole = recheck(Plan(studies=studies, registration=fresh.plan.registration), built_in).plan
    changes = {
        "plan": whole,
        "plan_hash": whole.digest,
        "built_in": built_in,
        "twin_seed": earlier.twin_seed if fresh.twin_seed is None else fresh.twin_seed,
        "unsupported": joined(earlier.unsupported, {}),
        "failed": joined(earlier.failed, {}),
        "fallbacks": joined(earlier.fallbacks, fresh.fallbacks),
    }
    return fresh.model_copy(update=changes)


def _keys_left_alone(folder: Folder, earlier: Manifest, fresh: Manifest) -> dict[str, str]:
    keys = {}
    for study, plan in _left_alone(earlier, fresh).items():
        for name in (name for name in plan.captures(study) if name in earlier.captures):
            if not _intact(folder, name, earlier.captures[name]):
                raise CasebackError(f"The capture {name} in {folder.path} is damaged. Run {study} too.")
            keys[name] = earlier.captures[name].key
    return keys


def _made_before(
    folder: Folder, earlier: Manifest, name: str, key: str
) -> tuple[CaptureRecord, bytes] | None:
    record = earlier.captures.get(name)
    if record and record.key == key and _intact(folder, name, record):
        return record, folder.capture_bytes(name, record)
    return replacing.spare(folder, name, key)


def _intact(folder: Folder, name: str, record: CaptureRecord) -> bool:
    try:
        folder.read_capture(name, record)
    except DamagedRunError:
        return False
    return True


def _warn_of_replacing(folder: Folder, earlier: Manifest, fresh: Manifest, keys: dict[str, str]) -> None:
    by_reason = defaultdict(list)
    for name, now in fresh.plan.studies.items():
        if name not in earlier.captures or not (before := earlier.plan.studies.get(name)):
            continue
        differs = {
            "model or package versions": earlier.model.fingerprint != fresh.model.fingerprint,
            "stimuli": before.stimuli != now.stimuli,
            "settings": before.settings != now.settings,
            "ordinary text": before.text != now.text,
            "seed": before.seed != now.seed,
            "claims": _as_stated(before) != _as_stated(now),
            "registration": earlier.plan.registration not in (None, fresh.plan.registration),
        }
        reasons = [reason for reason, holds in differs.items() if holds]
        if reasons or earlier.captures[name].key != keys[name]:
            by_reason[", ".join(reasons) or "code, or the studies that it builds on"].append(name)
    for reason, names in by_reason.items():
        warnings.warn(
            f"This run replaces {', '.join(names)} in {folder.path}, and differs in: {reason}. "
            "The old captures are kept, and a run with their inputs reuses them.",
            CasebackWarning,
            stacklevel=4,
        )


def _as_stated(study: StudyPlan) -> list[object]:
    return [claim.model_dump(exclude={"registered", "change"}) for claim in study.claims.values()]

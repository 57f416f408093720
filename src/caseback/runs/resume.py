"""What a new run may keep of the one that is already in its folder."""

from importlib.metadata import version

from caseback.claims.plan import Plan
from caseback.engine.settings import Tuning
from caseback.errors import CasebackError
from caseback.hashing import digest_json
from caseback.model.record import ModelRecord
from caseback.runs.code import study_code
from caseback.store.folder import DamagedRunError, Folder
from caseback.store.manifest import CaptureRecord, Manifest
from caseback.studies.study import capture_names


def capture_keys(model: ModelRecord, plan: Plan) -> dict[str, str]:
    """A hash of each capture's inputs. Claims are not among them, so a new threshold runs no model."""
    keys: dict[str, str] = {}
    for name, study in plan.studies.items():
        code = study_code(name)
        inputs = study.model_dump(include={"format", "text", "seed", "settings", "stimuli"})
        needs = [keys[need] for need in study.needs]
        for capture in capture_names(name, study):
            keys[capture] = digest_json([capture, model.fingerprint, *code, inputs, needs])
    return keys


def with_dependents(studies: list[str], earlier: Manifest | None) -> list[str]:
    """Earlier studies that build on these are run again too, or they could rest on a replaced capture."""
    names = list(studies)
    for name, plan in earlier.plan.studies.items() if earlier else ():
        if set(plan.needs) & set(names):
            names.append(name)
    return names


def starting_manifest(
    folder: Folder, model: ModelRecord, plan: Plan, keys: dict[str, str], tuning: Tuning
) -> Manifest:
    """Keeps each capture whose key and bytes are unchanged, and every study that this run leaves alone."""
    fresh = Manifest(
        caseback=version("caseback"), model=model, tuning=tuning, plan=plan, plan_hash=plan.digest
    )
    if (earlier := folder.earlier_run()) is None:
        return fresh
    if (earlier.model.name, earlier.model.untrained_seed is None) != (
        model.name,
        model.untrained_seed is None,
    ):
        raise CasebackError(f"{folder.path} holds a run of {earlier.model.title}. Give --out another folder.")
    others = {name: study for name, study in earlier.plan.studies.items() if name not in plan.studies}
    if others and earlier.model.fingerprint != model.fingerprint:
        raise CasebackError(
            f"{folder.path} holds {', '.join(others)} from other weights, settings or package versions. "
            "Run those studies too, or give --out another folder."
        )
    registered = earlier.plan.registration.frozen.studies if earlier.plan.registration else {}
    if earlier.plan.registration != plan.registration and (bound := [n for n in others if n in registered]):
        raise CasebackError(
            f"{folder.path} holds {', '.join(bound)} under another registration. "
            "Give the same --plan, run those studies too, or give --out another folder."
        )
    left_alone = {capture for name, study in others.items() for capture in capture_names(name, study)}
    studies = sorted((plan.studies | others).items(), key=lambda item: item[1].order)
    whole = Plan(studies=dict(studies), registration=plan.registration)
    kept = {
        "tuning": earlier.tuning if earlier.model.fingerprint == model.fingerprint else tuning,
        "plan": whole,
        "plan_hash": whole.digest,
        "captures": {
            name: record
            for name, record in earlier.captures.items()
            if name in left_alone or (record.key == keys.get(name) and _intact(folder, name, record))
        },
        "unsupported": {name: why for name, why in earlier.unsupported.items() if name in others},
        "failed": {name: why for name, why in earlier.failed.items() if name in others},
    }
    return fresh.model_copy(update=kept)


def _intact(folder: Folder, name: str, record: CaptureRecord) -> bool:
    try:
        folder.capture_bytes(name, record)
    except DamagedRunError:
        return False
    return True

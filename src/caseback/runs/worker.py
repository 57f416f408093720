"""What a worker does, on this machine or in a cluster. It keeps a run's models between shards."""

import gc
import pickle
import threading
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from tqdm import tqdm

from caseback.engine import tuning
from caseback.errors import CasebackError, CasebackWarning, first_line
from caseback.hashing import digest_json
from caseback.inputs.scratch import private_folder
from caseback.planning.code import own_capture_code, package_digest
from caseback.planning.folders import from_folder
from caseback.runs.capturing import Capture
from caseback.runs.models import Models, NoTwinError
from caseback.runs.shards import Shard
from caseback.studies.study import Study

_turn = threading.RLock()  # Hooks change the model, so a worker with several threads takes shards in turn.
_BARS = threading.RLock()  # The usual lock of tqdm would be reported as leaked when a worker is ended.
_models: dict[str, Models] = {}  # those of the latest run
_SAME = "Install the same versions of Caseback and of the study here and on every worker."


def call(sent: bytes) -> tuple[object, list[Warning]]:
    """The result of a task, which is given the run's models, and the warnings that nobody would see here."""
    tqdm.set_lock(_BARS)
    try:
        models, task = pickle.loads(sent)
    except Exception as error:
        raise CasebackError(f"A worker cannot import a study: {first_line(error)}. {_SAME}") from error
    with _turn, warnings.catch_warnings(record=True, action="always", category=CasebackWarning) as caught:
        for run in _models.keys() - {models.run}:
            release(run)
        result = task(_models.setdefault(models.run, models))
    said = {str(seen.message): seen.message for seen in caught if isinstance(seen.message, CasebackWarning)}
    return result, list(said.values())


def get_ready(models: Models, builds_twin: bool) -> None:
    """Load the model ahead of the first shard, and build its twin too if there is room."""
    with tuning.skipped(), suppress(NoTwinError):
        if (survey := models.survey()).together and builds_twin:
            models.holding(["twin"], survey)


def make_shard(
    models: Models, capture: Capture, wanted: Sequence[str], code: str, text: Path, content: bytes | None
) -> tuple[Shard, float]:
    """A shard, and the tokens that it took. `content` is the ordinary text, if there is no path to that."""
    if code_digest(capture.study) != code:
        raise CasebackError(f"A worker has another version of Caseback or of {capture.study.name}. {_SAME}")
    with tuning.skipped(), ExitStack() as stack:
        if content is not None:
            (text := stack.enter_context(private_folder()) / text.name).write_bytes(content)
        counted: list[float] = []
        return capture.work(models, text, counted.append, wanted), sum(counted)


def code_digest(study: Study) -> str:
    """Of the code that this machine would run. The functions of a study with no folder travel with it."""
    own = own_capture_code(from_folder(study.name, study.package)) if study.package else ()
    return digest_json([package_digest(), *own])


def release(run: str) -> None:
    """Free the models that this worker holds for `run`."""
    _models.pop(run, None)
    gc.collect()

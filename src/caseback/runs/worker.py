"""What a worker does, here or in a cluster. It keeps its model between shards."""

import gc
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar
from uuid import uuid4

from caseback.engine import tuning
from caseback.errors import CasebackError, CasebackWarning, FallbackWarning
from caseback.inputs.scratch import private_folder
from caseback.model.identity import describe, package_versions
from caseback.model.load import load, with_frame
from caseback.model.model import Model
from caseback.model.record import ModelRecord
from caseback.network.names import dtype_name
from caseback.planning.code import capture_digest
from caseback.runs.capturing import Attempt, Order, Profile
from caseback.runs.request import LoadOptions
from caseback.runs.room import fits_beside_its_twin
from caseback.runs.shards import OneShard


@dataclass(frozen=True)
class Recipe:
    """How to load a model. No two runs have equal recipes, since a folder's weights may change between."""

    name: str  # as it was typed
    options: LoadOptions
    folder: str | None = None  # where that name leads, for a worker that has another working directory
    run: str = field(default_factory=lambda: uuid4().hex)
    beside_twin: bool = False  # whether a worker may hold both at once


@dataclass(frozen=True)
class Text:
    """The run's ordinary text, for workers that have no path to it."""

    name: str
    content: bytes


class _Which(NamedTuple):
    run: str
    twin: bool


_turn = threading.RLock()  # Hooks change the model, so a worker with several threads takes shards in turn.
_held: dict[_Which, Model] = {}
_Result = TypeVar("_Result")


def with_warnings(task: Callable[..., _Result], *arguments: object) -> tuple[_Result, list[str]]:
    """The task's result and its warnings, which nobody would see here. Fallbacks are in the result."""
    with _turn, warnings.catch_warnings(record=True, action="always", category=CasebackWarning) as caught:
        result = task(*arguments)
    ours = [w for w in caught if issubclass(w.category, CasebackWarning)]
    return result, list(dict.fromkeys(str(w.message) for w in ours if w.category is not FallbackWarning))


def profile(recipe: Recipe) -> Profile:
    """Load the model, and say what the run must know of it. Its tuning serves every worker."""
    with _turn:
        return Profile.of(_model(recipe), recipe.options["seed"])


def get_ready(recipe: Recipe, twins: int) -> None:
    """Load the model ahead of the first shard, and its twin too if there is room for so many `twins`."""
    with _turn, tuning.skipped():
        model = _model(recipe)
        if twins and fits_beside_its_twin(model, twins):
            seed, dtype = model.twin_seed(recipe.options["seed"]), dtype_name(model.network.dtype)
            _twin(
                replace(recipe, beside_twin=True), {"seed": seed, "dtype": dtype, "engine": model.engine.name}
            )


def capture(
    recipe: Recipe, wanted: Profile, code: str, order: Order, shard: OneShard, text: Path | Text
) -> Attempt:
    """Work on a capture. Refuses unless this worker would make it under the key that the run records."""
    record = wanted.record
    if package_versions() != record.packages or capture_digest(order.study) != code:
        raise CasebackError(
            "A worker has another version of Caseback, of a study or of a package. "
            "Install the same versions here and on every worker."
        )
    with _turn, tuning.skipped(), _on_disk(text) as path:
        if order.twin:  # It is built within the capture, so that its failure is that capture's alone.
            changes = {"seed": wanted.twin_seed, "dtype": record.dtype, "engine": record.engine}
            on_host = {"device": "cpu"} if wanted.twin_place.why else {}
            get_model = partial(_twin, recipe, changes | on_host)
        else:
            get_model = partial(_model, recipe, record)
            get_model()
        counted: list[float] = []
        attempt = order.capture(get_model, path, shard, counted.append)
        return replace(attempt, tokens=sum(counted))


def release(run: str) -> None:
    """Free the model that this worker holds for `run`."""
    for key in [key for key in _held if key.run == run]:
        _held.pop(key, None)
    gc.collect()


@contextmanager
def _on_disk(text: Path | Text) -> Iterator[Path]:
    if isinstance(text, Path):
        yield text
        return
    with private_folder() as folder:
        (path := folder / text.name).write_bytes(text.content)
        yield path


def _model(recipe: Recipe, expected: ModelRecord | None = None) -> Model:
    if (which := _Which(recipe.run, twin=False)) not in _held:
        model = _loaded(recipe, {})
        if expected and describe(with_frame(model, expected.chat_frame)).fingerprint != expected.fingerprint:
            raise CasebackError(
                f"The workers' copies of {recipe.name!r} differ in weights, tokenizer, dtype or device. "
                "Give --revision, --dtype and --device, and use workers of one kind."
            )
        _held[which] = model
    return _held[which]


def _twin(recipe: Recipe, changes: LoadOptions) -> Model:
    if (which := _Which(recipe.run, twin=True)) not in _held:
        _held[which] = _loaded(recipe, changes | {"untrained": True})
    return _held[which]


def _loaded(recipe: Recipe, changes: LoadOptions) -> Model:
    if not recipe.beside_twin:
        _held.clear()
        gc.collect()
    model = load(recipe.folder or recipe.name, **recipe.options | changes)
    model.origin = replace(model.origin, name=recipe.name)
    return model

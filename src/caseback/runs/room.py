"""What a machine has room for: a second model beside the first, the untrained twin, and several workers."""

import os
from dataclasses import dataclass
from typing import Any

import torch

from caseback.model.model import Model
from caseback.network import loading, memory
from caseback.network.network import placement
from caseback.network.quantised import unquantised
from caseback.network.source import Source
from caseback.runs.request import Request

SMALL_BYTES = 2 * 10**9
FEWEST_BYTES = 2 * 10**8  # A smaller model's run is too short to repay starting the workers.
WORKING_BYTES = 15 * 10**8  # for a worker's libraries and batches
STUDIES_EACH = 3  # With fewer, a worker would often wait for another's study.


def is_named(given: object) -> bool:
    """Whether a model is still to be loaded."""
    return isinstance(given, str | os.PathLike | Source)


def source(model: str | os.PathLike, request: Request) -> Source:
    """Where the run's model is."""
    options = request.loading
    return Source(os.fspath(model), options.get("revision"), options.get("trust_remote_code", False))


def has_room_for_copies(size: float, device: str, count: float) -> bool:
    """Only a small model is held twice, so that a run never needs much more memory than its weights take."""
    return size <= SMALL_BYTES and 4 * count * size < memory.free_bytes(device)


def fits_beside_another(model: Model, count: float) -> bool:
    """The same, for a model that is loaded."""
    module = model.network.module
    return has_room_for_copies(
        module.num_parameters() * model.network.dtype.itemsize, placement(module), count
    )


@dataclass(frozen=True)
class TwinPlace:
    """The `device` on which the twin will be built, or None. If that is not the model's, `why` says so."""

    device: str | None
    why: str | None = None


def twin_place(model: Model, is_held: bool, is_beside: bool) -> TwinPlace:
    """A model makes way for its twin, unless it `is_held` by the caller or the twin `is_beside` it."""
    module, dtype, trust = model.network.module, model.network.dtype, model.origin.trust_remote_code
    device, needed = placement(module), loading.weight_bytes(unquantised(module.config), dtype, trust)
    stays = is_held or is_beside
    free = memory.free_bytes(device) + (0 if stays else sum(w.nbytes for w in module.parameters()))
    if needed < (loading.FOR_WEIGHTS if stays else 1) * free:
        return TwinPlace(device)
    why = f"The untrained twin needs {needed / 1e9:.1f} GB, and {device} has {free / 1e9:.1f} GB for it, so"
    remedy = "Give the run the model's name, so that the model can make way for it." if is_held else ""
    if device != "cpu" and needed < loading.FOR_WEIGHTS * memory.free_bytes("cpu"):
        return TwinPlace("cpu", f"{why} it runs on the CPU, which is slow. {remedy}".strip())
    return TwinPlace(None, f"{why} claims that need it are untestable. {remedy or 'Free some memory.'}")


def suitable_workers(model: Any, request: Request) -> int:
    """Several for a small model on a CPU, if they can share its threads evenly and half of the memory.

    Threads share only a model's tensor work. Processes also share the planning, tokenising and drawing.
    """
    threads, options = torch.get_num_threads(), request.loading
    most = min(threads, len(request.plan.studies) // STUDIES_EACH)
    if most < 2 or not (is_named(model) and is_named(request.base or "")):
        return 1
    found, dtype = source(model, request), loading.named_dtype(options.get("dtype") or "float32")
    size = loading.weight_bytes(found.config(), dtype, found.trust_remote_code)
    if loading.checked_device(options.get("device")) != "cpu" or not FEWEST_BYTES <= size <= SMALL_BYTES:
        return 1
    most = min(most, int(memory.free_bytes("cpu") / 2 / (size + WORKING_BYTES)))
    return max((count for count in range(1, most + 1) if threads % count == 0), default=1)

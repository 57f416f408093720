"""Whether there is the memory for a model's untrained twin: beside the model, after it, or on the host."""

from dataclasses import dataclass

from caseback.model.model import Model
from caseback.network import loading, memory
from caseback.network.network import placement
from caseback.network.quantised import unquantised

SMALL_BYTES = 2 * 10**9


def has_room_for_twins(size: int, device: str, count: int = 1) -> bool:
    """Only a small model is held twice, so that a run never needs much more memory than its weights take."""
    return size <= SMALL_BYTES and 4 * count * size < memory.free_bytes(device)


def fits_beside_its_twin(model: Model, count: int = 1) -> bool:
    """The same, for a model that is loaded."""
    module = model.network.module
    size = module.num_parameters() * model.network.dtype.itemsize
    return has_room_for_twins(size, placement(module), count)


@dataclass(frozen=True)
class TwinPlace:
    """The `device` on which the twin will be built, or None. If that is not the model's, `why` says so."""

    device: str | None
    why: str | None = None


def twin_place(model: Model, is_held: bool) -> TwinPlace:
    """A model that `is_held` by the caller stays in memory. Any other makes way for its twin."""
    module, dtype, trust = model.network.module, model.network.dtype, model.origin.trust_remote_code
    device, needed = placement(module), loading.weight_bytes(unquantised(module.config), dtype, trust)
    free = memory.free_bytes(device) + (0 if is_held else sum(w.nbytes for w in module.parameters()))
    if needed < (loading.FOR_WEIGHTS if is_held else 1) * free:
        return TwinPlace(device)
    why = f"The untrained twin needs {needed / 1e9:.1f} GB, and {device} has {free / 1e9:.1f} GB for it, so"
    remedy = "Give the run the model's name, so that the model can make way for it." if is_held else ""
    if device != "cpu" and needed < loading.FOR_WEIGHTS * memory.free_bytes("cpu"):
        return TwinPlace("cpu", f"{why} it runs on the CPU, which is slow. {remedy}".strip())
    return TwinPlace(None, f"{why} claims that need it are untestable. {remedy or 'Free some memory.'}")

"""Whether there is the memory to hold a model and its untrained twin at once."""

from caseback.model.model import Model
from caseback.network import memory
from caseback.network.network import placement

SMALL_BYTES = 2 * 10**9


def has_room_for_twins(size: int, device: str, count: int = 1) -> bool:
    """Only a small model is held twice, so that a run never needs much more memory than its weights take."""
    return size <= SMALL_BYTES and 4 * count * size < memory.free_bytes(device)


def fits_beside_its_twin(model: Model, count: int = 1) -> bool:
    """The same, for a model that is loaded."""
    module = model.network.module
    size = module.num_parameters() * model.network.dtype.itemsize
    return has_room_for_twins(size, placement(module), count)

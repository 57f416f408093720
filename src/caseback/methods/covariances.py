"""Where the covariances of a model's states are summed, and how many of them at a time."""

import numpy as np
import torch

from caseback.errors import CasebackError
from caseback.maths.spectra import Covariance
from caseback.network import memory


class CovarianceOnDevice(Covariance):
    """The same sums, kept on a card, where a CPU would take longer than the model itself."""

    def __init__(self, width: int, device: torch.device) -> None:
        super().__init__(width)  # Its array is never touched, so it takes no memory.
        shared = torch.zeros(width, width + 1, dtype=torch.float64, device=device)
        self._triangles = shared[:, 1:], shared[:, :-1]

    def _add_products(self, shifted: np.ndarray, half: int) -> None:
        samples = torch.from_numpy(shifted).to(self._triangles[half].device)
        products = samples.T @ samples
        self._triangles[half].add_(products.tril_() if half else products.triu_())

    def _variances(self, halves: list[int], count: int, mean: np.ndarray) -> np.ndarray:
        upper = torch.stack([self._triangles[h].T if h else self._triangles[h] for h in halves]).sum(0)
        centre = torch.from_numpy(mean).to(upper.device)
        return torch.linalg.eigvalsh(upper / count - torch.outer(centre, centre), UPLO="U").cpu().numpy()


def covariances(most: int, width: int, device: torch.device) -> list[Covariance]:
    """As many as take half of the free memory, up to `most`: on a card if they all fit there."""
    if device.type == "cuda" and 2 * _bytes(most, width) < memory.free_bytes(str(device)):
        return [CovarianceOnDevice(width, device) for _ in range(most)]
    if (free := memory.free_bytes("cpu")) < _bytes(1, width):
        raise CasebackError(
            f"The covariance of a state of width {width:,} takes {_bytes(1, width) / 1e9:.1f} GB of main "
            f"memory, and {free / 1e9:.1f} GB is free. Free some."
        )
    return [Covariance(width) for _ in range(_fitting(most, width))]


def planned_bytes(most: int, width: int) -> int:
    """What those would take of main memory now."""
    return _bytes(_fitting(most, width), width)


def _fitting(most: int, width: int) -> int:
    room = memory.free_bytes("cpu") / 2
    return max((count for count in range(1, most + 1) if _bytes(count, width) <= room), default=1)


def _bytes(count: int, width: int) -> int:
    """Finding the spectrum of one takes the room of four more."""
    return 8 * width * (width + 1) * (count + 4)

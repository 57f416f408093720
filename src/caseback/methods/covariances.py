"""Covariances that are summed on a model's card, where a CPU would take longer than the model itself."""

import numpy as np
import torch

from caseback.maths.spectra import Covariance


class CovarianceOnDevice(Covariance):
    """The same sums, in float64 and in the same layout. The products and their spectrum stay on `device`."""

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


def covariances(count: int, width: int, device: torch.device) -> list[Covariance]:
    """`count` of them: on a CUDA card if they take under half of its free memory, and else on the CPU."""
    needed = 8 * width * (width + 1) * (count + 4)  # with the temporaries of one spectrum
    if device.type == "cuda" and 2 * needed < torch.cuda.mem_get_info(device)[0]:
        return [CovarianceOnDevice(width, device) for _ in range(count)]
    return [Covariance(width) for _ in range(count)]

"""Other ways to divide a site into units, beside which a dictionary is judged. Each is made as `Features`."""

from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from caseback.maths import subspaces
from caseback.sparse import coder
from caseback.sparse.coder import Coder, Encoder
from caseback.sparse.features import Features
from caseback.sparse.points import Point

_GAIN_TOKENS = 512


def subspace(like: Features, axes: np.ndarray, origin: np.ndarray | None = None) -> Features:
    """The coordinates of the site's values along orthonormal `axes` [width, k], from the `origin`."""
    weights = _tensor(like, axes)
    offset = _tensor(like, np.zeros(len(axes)) if origin is None else origin)
    return _in_place_of(like, Coder(Encoder(weights, 0.0, torch.clone, offset), weights.T, offset, len(axes)))


def principal_axes(values: np.ndarray) -> np.ndarray:
    """[width, component]: those of `values` [token, width], largest first."""
    return subspaces.principal(values - values.mean(0))


def random_dictionary(like: Features, values: np.ndarray, active: int, rng: np.random.Generator) -> Features:
    """As many random directions, of which each token takes the `active` that it lies most along.

    Only their origin and one common length are fitted, to `values` [token, width].
    """
    rows = _tensor(like, rng.standard_normal((len(like), values.shape[1]), dtype=np.float32))
    rows, origin = rows / rows.norm(dim=1, keepdim=True), _tensor(like, values.mean(0))
    encoder = Encoder(rows.T, 0.0, partial(coder.top_k, active), origin)
    sample = _tensor(like, values[:: max(len(values) // _GAIN_TOKENS, 1)])
    made = encoder(sample) @ rows
    gain = float((made * (sample - origin)).sum() / made.square().sum().clamp_min(1e-30))
    return _in_place_of(like, Coder(encoder, gain * rows, origin, values.shape[1]))


class Coordinates(Features):
    """A site's own coordinates, as its features. An MLP has too many for their decoder to be written out."""

    @classmethod
    def of(cls, like: Features, point: Point, width: int) -> "Coordinates":
        """Those of the `point`, which has that `width`."""
        unused = like.coder.bias.new_zeros(()).expand(width, width)
        identity = Coder(torch.clone, unused, unused[0], width)
        return cls(identity, point.sites[-1], point, point, like.model, like.blocks)

    @property
    def decoder(self) -> sparse.csr_array:
        """The identity."""
        return sparse.eye_array(len(self), dtype=np.float32, format="csr")


def _in_place_of(like: Features, rival: Coder) -> Features:
    """Even a transcoder's rivals encode the site itself, which is the easier job."""
    return Features(rival, like.site, like.outputs, like.outputs, like.model, like.blocks)


def _tensor(like: Features, values: np.ndarray) -> Tensor:
    return torch.tensor(np.ascontiguousarray(values), dtype=torch.float32).to(like.coder.decoder.device)

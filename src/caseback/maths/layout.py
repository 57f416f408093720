"""An arrangement as labelled points, for drawing."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from caseback.maths.components import steadied
from caseback.maths.shapes import Arrangement, components


def layout_of(
    found: Arrangement, words: Sequence[str], grams: np.ndarray, depths: Sequence[int]
) -> xr.Dataset:
    """`points` [depth, word, component], in the order found, and `fit` [depth].

    They are the first two principal components, which know nothing of the order and so cannot flatter it.
    """
    points = steadied(components(grams.mean(0), 2), turn=True)[:, found.order]
    coords = {"depth": list(depths), "word": [words[row] for row in found.order]}
    layout = xr.Dataset(
        {"points": (("depth", "word", "component"), points), "fit": ("depth", found.by_depth)}, coords
    )
    if found.groups is not None:
        layout = layout.assign_coords(group=("word", found.groups[found.order]))
    # A ring of values may go round many times, so its last word need not be beside its first.
    is_closed = found.shape == "ring" and not found.periods
    return layout.assign_attrs(shape=found.shape, best_depth=depths[found.depth], closed=int(is_closed))

"""A subspace whose coordinates are read along other directions than its own."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from caseback.trials.edits import Subspace
from caseback.trials.values import numbers, settle


@dataclass(frozen=True, eq=False)
class ObliqueSubspace(Subspace):
    """A state's coordinates are `dual @ (state - origin)`. `dual` [k, width] is a left inverse of `basis`."""

    dual: np.ndarray = field(kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, dual=numbers(self.dual, "A subspace's dual [k, width]", axes=(2,)))

    @cached_property
    def reader(self) -> np.ndarray:
        """[k, width]"""
        return self.dual

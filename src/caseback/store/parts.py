"""The parts into which a study divides its capture, so that a run can save them and share them out.

A run that resumes, and each worker of a cluster, calls the study's `capture` from its beginning, and a part
that is already made is handed back in place of being run. So a part must change nothing outside itself, and
must not draw from a random generator that it shares with other parts.

The study and the model's size alone say where parts begin and end, so no result depends on who made which
part, or when.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import count
from typing import TypeVar

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.store import captures

Item = TypeVar("Item")
USUAL_PARAMETERS = 4 * 10**8  # A study's sizes of parts suit a model up to this size, on a CPU.


class Parts:
    """Makes every part at once, and keeps none."""

    def __init__(self) -> None:
        self._within_a_part = False
        self._divisor, self._names = 1, map(str, count())

    def suit(self, parameters: int, device: str) -> None:
        """Give a larger model fewer items at a time, so that a part stays short. A GPU needs full batches."""
        self._divisor = math.ceil(parameters / USUAL_PARAMETERS) if device == "cpu" else 1

    def each(self, function: Callable[[Item], xr.Dataset], items: Iterable[Item]) -> list[xr.Dataset]:
        """`function` of each item, as a part of its own. The items may be made lazily."""
        if self._within_a_part:
            raise CasebackError("A part of a capture cannot have parts. Divide the work in one place.")
        made = self.made((next(self._names), partial(self._encoded, function, item)) for item in items)
        return [captures.decode(data) for data in made]

    def one(self, function: Callable[[], xr.Dataset]) -> xr.Dataset:
        """The result of work that cannot be divided."""
        (result,) = self.each(lambda _: function(), [None])
        return result

    def along(
        self,
        dim: str,
        function: Callable[[list[Item]], xr.Dataset],
        items: Sequence[Item],
        size: int,
        fewest: int = 1,
    ) -> xr.Dataset:
        """`function` of `size` items at a time, joined along `dim`. What lacks `dim` is the first part's.

        A large model on a CPU gets fewer at a time, down to `fewest`.
        """
        size = max(math.ceil(size / self._divisor), fewest)
        stretches = (list(items[first : first + size]) for first in range(0, len(items), size))
        results = self.each(function, stretches)
        return xr.concat(results, dim, data_vars="minimal", coords="minimal", compat="override", join="exact")

    def rows(
        self, function: Callable[[list[Item]], np.ndarray], items: Sequence[Item], size: int
    ) -> np.ndarray:
        """As `along`, for a function that gives a plain array [item, ...]."""

        def as_dataset(stretch: list[Item]) -> xr.Dataset:
            return xr.Dataset({"rows": xr.DataArray(function(stretch))})

        return self.along("dim_0", as_dataset, items, size)["rows"].values

    def made(self, parts: Iterable[tuple[str, Callable[[], bytes]]]) -> list[bytes]:
        """The bytes of each named part. A run replaces this, to reuse and to save them."""
        return [make() for _, make in parts]

    def _encoded(self, function: Callable[[Item], xr.Dataset], item: Item) -> bytes:
        self._within_a_part = True
        try:
            return captures.encode(function(item))
        finally:
            self._within_a_part = False

"""Before a claim is called refuted, it is tried without its most influential items, and for each kind."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from caseback import formats
from caseback.claims.plan import Criterion
from caseback.maths.intervals import FEWEST_ITEMS, Estimate

INFLUENTIAL = 0.02  # the share of the items that is left out, rounded up


@dataclass(frozen=True)
class Retrial:
    """How to estimate a claim's criteria again from some of its trials.

    `measure` takes a mask [trial]. `items` [trial] labels what the intervals count, and `kinds` [trial] names
    each trial's kind in words that a reader knows, such as "capitals".
    """

    measure: Callable[[np.ndarray], Mapping[str, Estimate]]
    items: ArrayLike
    kinds: ArrayLike | None = None

    def flips(self, refuting: Mapping[str, Criterion]) -> Iterator[str]:
        """A sentence for each way in which the refutation, by these criteria, does not hold up."""
        items = np.asarray(self.items)
        if len(labels := np.unique(items)) > FEWEST_ITEMS:
            count = math.ceil(INFLUENTIAL * len(labels))
            without = {label: self.measure(items != label) for label in labels.tolist()}
            if all(self._saved(name, wanted, without, count) for name, wanted in refuting.items()):
                yield f"With {count} of its {len(labels)} items left out, the claim is no longer refuted."
        kinds = np.asarray([] if self.kinds is None else self.kinds)
        if len(names := list(dict.fromkeys(kinds.tolist()))) > 1:
            alone = {kind: self.measure(kinds == kind) for kind in names}
            if met := [str(kind) for kind, got in alone.items() if _meets(got, refuting)]:
                yield f"For {formats.listed(met)} alone, the estimate is as predicted."

    def _saved(
        self, name: str, wanted: Criterion, without: Mapping[str | int, Mapping[str, Estimate]], count: int
    ) -> bool:
        """Whether the bound stops missing when the items that pull hardest against it are gone."""
        values = {label: got[name].value for label, got in without.items() if name in got}

        def shortfall(label: str | int) -> float:
            distance = min(abs(values[label] - threshold) for threshold in wanted.thresholds)
            return -distance if wanted.met_by(values[label]) else distance

        got = self.measure(~np.isin(self.items, sorted(values, key=shortfall)[:count])).get(name)
        return bool(got and got.bounds and not wanted.missed_by(got.bounds))


def _meets(got: Mapping[str, Estimate], criteria: Mapping[str, Criterion]) -> bool:
    return all(name in got and wanted.met_by(got[name].value) for name, wanted in criteria.items())

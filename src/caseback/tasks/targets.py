"""Running pairs' targets under edits, a few pairs to each part of a capture."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from caseback.methods.pairs import Aligned
from caseback.methods.sweeps import run_jobs
from caseback.model.model import Model
from caseback.store.parts import Parts
from caseback.tasks.spans import from_source
from caseback.trials import Edit, Site

_PAIRS_IN_A_PART = 8


@dataclass(frozen=True)
class Targets:
    """Some pairs, the model that runs them, and the capture's `parts`."""

    model: Model
    matches: Sequence[Aligned]
    parts: Parts = field(default_factory=Parts)

    def scores(self, runs: Callable[[int], Iterable[Sequence[Edit]]]) -> np.ndarray:
        """[pair, run]: each target's score, in nats. `runs` gives a pair's lists of edits, from its index."""

        def measure(pairs: list[int]) -> np.ndarray:
            edited = ((self.matches[pair], edits) for pair in pairs for edits in runs(pair))
            jobs = ((match, match.contrast(match.target, edits)) for match, edits in edited)
            scores = [match.difference(results) for match, results in run_jobs(self.model, jobs)]
            return np.reshape(scores, (len(pairs), -1))

        return self.parts.rows(measure, range(len(self.matches)), _PAIRS_IN_A_PART)

    def patched(self, sets: Sequence[Sequence[Site]]) -> np.ndarray:
        """[pair, set]: the score with all the sites of each set taken from the source, in every span."""
        return self.scores(
            lambda pair: ([from_source(self.matches[pair], s) for s in sites] for sites in sets)
        )

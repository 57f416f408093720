"""Half of the tested prompts, with grafts in both directions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from caseback.methods.grafting import Grafts
from caseback.model.versions import Versions
from caseback.network.parts import Part
from caseback.studies.diff.design import Scored
from caseback.trials import Logits, Trial


@dataclass
class Half:
    """Arrays are [way, prompt], in the order of `WAYS`: the receiver's KL from the donor, in nats a token."""

    versions: Versions
    prompts: Sequence[Scored]

    @cached_property
    def ways(self) -> tuple[Grafts, Grafts]:
        """Made when first needed, since a run that resumes may need neither."""
        trials = [Trial(prompt, [Logits(None, positions)]) for prompt, positions, _ in self.prompts]
        return Grafts(self.versions, trials), Grafts(self.versions, trials, reverse=True)

    def apart(self) -> np.ndarray:
        """With no graft."""
        return -np.array([way.receiver for way in self.ways])

    def grafted(self, parts: Sequence[Part]) -> np.ndarray:
        """With the donor's weights in `parts`."""
        return -np.array([way.of_weights(parts) for way in self.ways])

    def recovery(self, left: np.ndarray) -> np.ndarray:
        """[way]: the share of the KL that is gone, if so much is `left`."""
        before = self.apart().sum(-1)
        return (before - left.sum(-1)) / np.maximum(before, 1e-12)

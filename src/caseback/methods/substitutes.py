"""Which prompts supply the values that an ablation puts in place of a part's own."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from caseback.errors import CasebackError
from caseback.methods.replacements import AlignedDonor, Peers, random_donor, target_donor
from caseback.methods.scored import Scored
from caseback.trials import Positions, Prompt


@dataclass(frozen=True)
class Substitute:
    """Parts are set `to` one of the ways of `caseback.ablate`, at `positions` of each of the `items`."""

    to: str
    items: Sequence[Scored]
    reference: list[Prompt] | None
    positions: Positions
    rng: np.random.Generator

    def donors(self) -> list[AlignedDonor]:
        """For "resample": the one prompt whose values each item takes."""
        if self.reference is None and self.items[0].match:
            return [target_donor(item.match, self.positions) for item in self.items if item.match]
        peers = Peers(self._sample, self.positions)
        return [random_donor(item.prompt, peers, self.rng) for item in self.items]

    def pool(self) -> list[Prompt]:
        """For "mean": the prompts over all of whose positions one mean is taken."""
        sample, is_own = self._sample, self.reference is None and not self.items[0].match
        if is_own and len({p.ids[: i + 1] for p in sample for i in p.locate(self.positions)}) == 1:
            raise CasebackError(
                "The mean of one position is its own value, so the ablation would change nothing. "
                "Give more prompts, `reference` prompts, or to='zero'."
            )
        return sample

    def peers(self) -> Peers:
        """For "mean_by_position": the prompts of each length."""
        peers = Peers(self._sample, self.positions)
        peers.require_means([item.prompt for item in self.items])
        return peers

    @property
    def _sample(self) -> list[Prompt]:
        return self.reference or [item.match.target if item.match else item.prompt for item in self.items]

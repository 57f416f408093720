"""The captured patches, as curves through the blocks whose means and peaks can be resampled."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse, stats

from caseback.maths import intervals
from caseback.maths.intervals import FEWEST_ITEMS, LEVEL, Estimate
from caseback.maths.nulls import Control
from caseback.store.setup import Setup
from caseback.studies.facts import design
from caseback.studies.facts.choices import Choices, weighted_mean

_LARGEST_GROUP = 0.25  # of the patches, if groups are to be counted as items of about one size


class Sweeps(Choices):
    """Each relation has its own hand-off, which is found by the parameters of its own claim."""

    def __init__(self, captured: xr.Dataset, setup: Setup) -> None:
        super().__init__(captured, setup.settings_as(design.Settings))
        self.setup, claims = setup, design.claims_by_relation(setup.claims, "facts.handoff")
        self.rules = {name: setup.claims[id].parameters for name, id in claims.items()}
        # A subject that is in several relations counts once.
        self.entity = pd.factorize(captured.name.values)[0]
        self.members = self.entity[captured.members.values[captured.usable.values]]
        self.reworded = any(relation.get("rewordings") for relation in setup.stimuli["relations"].values())
        wordings = len(self.entity) + pd.factorize(captured.pair_wording.values[captured.usable.values])[0]
        # [patch, member]: what was sampled, which is its two subjects and, with rewordings, its wording
        self.sampled = np.column_stack([self.members, wordings]) if self.reworded else self.members
        self.dissected = captured.dissected.values
        # Where the subject ends its prompt, the fact has nowhere to move to.
        self.moving = np.isfinite(captured.state.sel(role="subject end").values).any(-1)
        self.arrived, self.subject = self.at("state"), self.at("state", "subject end")
        moved = dict.fromkeys(self.relations[self.moving].tolist())
        self.handoffs = {name: int(self.handoff_of(name, self.moving)) for name in moved}
        self._units: dict[bytes, np.ndarray] = {}

    def at(self, sweep: str, role: str = "last") -> np.ndarray:
        """[patch, block]: the recovery at one role's token, and NaN for a patch that is not `moving`."""
        return np.where(
            self.moving[:, None], self.captured[sweep].sel(role=role).values.astype(float), np.nan
        )

    def at_peaks(self, sweep: str) -> tuple[np.ndarray, np.ndarray]:
        """Each [patch]: its recovery, and its donor's, at the block that the other half chose."""
        blocks = self.peaks(sweep)
        real, donated = (self.at(name)[np.arange(len(blocks)), blocks] for name in (sweep, f"donor_{sweep}"))
        return np.where(blocks < 0, np.nan, real), donated

    def of_movers(self) -> np.ndarray:
        """[patch]: the recovery from the head that the other half chose, or NaN if there is no such half."""
        recoveries = np.full(len(self.moving), np.nan)
        for half, (block, number) in self.movers.items():
            patches = self.of(half)
            recoveries[patches] = self.captured.head_total.sel(head_block=block, head=number).values[patches]
        return recoveries

    def count(self, patches: np.ndarray) -> int:
        """How many subjects these patches have between them."""
        return len(np.unique(self.members[patches]))

    def handoff_of(self, relation: str, weights: np.ndarray) -> np.ndarray:
        """[...]: the first block at which the last token's mean recovery reaches the plan's threshold."""
        means = weighted_mean(weights * (self.relations == relation), self.arrived)
        crossed = means >= self.rules[relation]["recovery"]
        crossed[..., -1] = True  # The final block's state decides the output.
        return crossed.argmax(-1)

    def delay(self, sweep: str, weights: np.ndarray) -> np.ndarray:
        """[draw]: how many blocks after the hand-off a sweep peaks, with the relations lined up by it."""
        values = np.nan_to_num(self.at(sweep))
        final, draws = values.shape[1] - 1, np.arange(len(weights))[:, None]
        sums = np.zeros((len(weights), 2 * final + 1))
        for name in self.handoffs:
            places = final + np.arange(final + 1) - self.handoff_of(name, weights)[:, None]
            sums[draws, places] += (weights * (self.relations == name)) @ values
        return np.where(sums == 0, -np.inf, sums).argmax(-1) - final

    def resampled(self, patches: np.ndarray, statistic: Callable[[np.ndarray], np.ndarray]) -> Estimate:
        """Over resamples of what these patches sampled. `statistic` takes weights [draw, patch]."""

        def on_these(weights: np.ndarray) -> np.ndarray:
            spread = np.zeros((len(weights), len(patches)))
            spread[:, patches] = weights
            return statistic(spread)

        estimate = intervals.pair_bootstrap(on_these, self.units(patches), self.setup.rng("bootstrap"))
        return self._counted(estimate, patches)

    def mean_over(self, patches: np.ndarray, values: np.ndarray) -> Estimate:
        """The mean of `values` [patch] over these patches, with an interval that counts what was sampled."""
        return self._counted(intervals.pair_mean(values[patches], self.units(patches)), patches)

    def against_donors(self, patches: np.ndarray, values: np.ndarray, donated: np.ndarray) -> Control:
        """Whether `values` [patch] exceed what third subjects `donated` to the same patches.

        Patches share subjects, so flipping their signs would not be valid. This is a jackknife t test.
        """
        sampled = np.column_stack([self.sampled, self.entity[self.captured.donor.values]])[patches]
        lead = self._counted(intervals.pair_mean((values - donated)[patches], sampled), patches)
        null = float(donated[patches].mean())
        if lead.interval is None or lead.bounds is None:
            return Control(null, 1, items=lead.items)
        spread = stats.t(len(np.unique(sampled)) - 1)
        error = max((lead.interval[1] - lead.value) / spread.ppf((1 + LEVEL) / 2), np.finfo(np.float32).eps)
        return Control(null, float(spread.sf(lead.value / error)), lead.bounds[0] > 0, lead.items)

    def units(self, patches: np.ndarray) -> np.ndarray:
        """[patch among these, member]: the items that an interval leaves out in turn.

        A pair with two subjects and a wording of its own is one item, and leaving out all three would count
        its noise three times. So where the patches fall into groups that share nothing, those are the items.
        """
        if (key := patches.tobytes()) not in self._units:
            sampled = self.sampled[patches]
            shares = (sampled[:, None, :, None] == sampled[None, :, None, :]).any((2, 3))
            count, groups = sparse.csgraph.connected_components(sparse.csr_array(shares))
            apart = count >= FEWEST_ITEMS and np.bincount(groups).max() <= _LARGEST_GROUP * len(groups)
            self._units[key] = groups[:, None] if apart else sampled
        return self._units[key]

    def _counted(self, estimate: Estimate, patches: np.ndarray) -> Estimate:
        """Wordings widen an interval, but cannot make up for too few subjects."""
        count = self.count(patches)
        return replace(estimate, bounds=estimate.bounds if count >= FEWEST_ITEMS else None, items=count)

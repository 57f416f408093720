"""The captured patches, as curves through the blocks whose means and peaks can be resampled."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

from caseback.maths import intervals
from caseback.maths.intervals import FEWEST_ITEMS, LEVEL, Estimate
from caseback.maths.nulls import Control
from caseback.store.setup import Setup
from caseback.studies.facts import design
from caseback.studies.heads import Head


def weighted_mean(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[..., block], from `weights` [..., patch] and `values` [patch, block]. What has no value is −∞."""
    total = weights @ np.isfinite(values).astype(float)
    sums = weights @ np.nan_to_num(values)
    return np.divide(sums, total, out=np.full_like(sums, -np.inf), where=total > 0)


class Sweeps:
    """A patch is a usable pair, one way round. A mask [patch] can stand for `weights` [..., patch]."""

    def __init__(self, captured: xr.Dataset, setup: Setup) -> None:
        self.captured, self.setup = captured, setup
        rule = setup.claims["facts.handoff"].parameters
        self.threshold: float = rule["recovery"]
        self.lookback: int = rule["lookback"]
        rows = captured.members.values[captured.usable.values]
        sources = rows[:, 0]
        # A subject that is in several relations counts once.
        self.entity = pd.factorize(captured.name.values)[0]
        self.members, self.relations = self.entity[rows], captured.relation.values[sources]
        self.reworded = any(
            relation.rewordings for relation in setup.stimuli_as(design.Stimuli).relations.values()
        )
        self.dissected, held_out = captured.dissected.values, captured.held_out.values[sources]
        self.choosing, self.scoring = self.dissected & ~held_out, self.dissected & held_out
        # Where the subject ends its prompt, the fact has nowhere to move to.
        self.moving = captured.state.sel(role="subject end").notnull().any("block").values
        self.last, self.subject = self.at("state"), self.at("state", "subject end")
        self.handoff = int(self.handoff_of(self.moving))

    def at(self, sweep: str, role: str = "last") -> np.ndarray:
        """[patch, block]: the recovery at one role's token, and NaN for a patch that is not `moving`."""
        return np.where(self.moving[:, None], self.captured[sweep].sel(role=role).astype(float), np.nan)

    def donated(self, sweep: str, block: int | None = None, role: str = "last") -> np.ndarray:
        """[patch]: the recovery from a third subject, at a `block` and `role` if the sweep has those axes.

        It is NaN for a patch that has no donor.
        """
        if (name := f"donor_{sweep}") not in self.captured:
            return np.full(len(self.moving), np.nan)
        return self.captured[name].values.astype(float) if block is None else self.at(name, role)[:, block]

    def count(self, patches: np.ndarray) -> int:
        """How many subjects these patches have between them."""
        return len(np.unique(self.members[patches]))

    def handoff_of(self, weights: np.ndarray) -> np.ndarray:
        """[...]: the first block at which the last token's mean recovery reaches the plan's threshold."""
        crossed = weighted_mean(weights, self.last) >= self.threshold
        crossed[..., -1] = True  # The final block's state decides the output.
        return crossed.argmax(-1)

    def peak(self, sweep: str, weights: np.ndarray) -> np.ndarray:
        """[...]: the block at which a sweep's mean recovery at the last token is highest."""
        return weighted_mean(weights, self.at(sweep)).argmax(-1)

    def resampled(self, statistic: Callable[[np.ndarray], np.ndarray]) -> Estimate:
        """Over resamples of the subjects and wordings. `statistic` takes weights [draw, patch]."""

        def on_moving(weights: np.ndarray) -> np.ndarray:
            spread = np.zeros((len(weights), len(self.moving)))
            spread[:, self.moving] = weights
            return statistic(spread)

        estimate = intervals.pair_bootstrap(
            on_moving, self._sampled(self.moving), self.setup.rng("bootstrap")
        )
        return self._counted(estimate, self.moving)

    def mean_over(self, patches: np.ndarray, values: np.ndarray) -> Estimate:
        """The mean of `values` [patch] over these patches, with an interval that counts what was sampled."""
        return self._counted(intervals.pair_mean(values[patches], self._sampled(patches)), patches)

    def against_donors(self, patches: np.ndarray, values: np.ndarray, donated: np.ndarray) -> Control:
        """Whether `values` [patch] exceed what third subjects `donated` to the same patches.

        Patches share subjects, so flipping their signs would not be valid. This is a jackknife t test.
        """
        donors = self.entity[self.captured.donor.values[patches]]
        sampled = np.column_stack([self._sampled(patches), donors])
        lead = self._counted(intervals.pair_mean((values - donated)[patches], sampled), patches)
        null = float(donated[patches].mean())
        if lead.interval is None or lead.bounds is None:
            return Control(null, 1, items=lead.items)
        spread = stats.t(len(np.unique(sampled)) - 1)
        error = max((lead.interval[1] - lead.value) / spread.ppf((1 + LEVEL) / 2), np.finfo(np.float32).eps)
        return Control(null, float(spread.sf(lead.value / error)), lead.bounds[0] > 0, lead.items)

    def best_head(self, among: np.ndarray) -> Head:
        """The head with the highest mean recovery over these patches."""
        return design.ranked_heads(self.captured.head_total, among)[0]

    def of_head(self, head: Head) -> np.ndarray:
        """[patch]: the recovery from patching that head."""
        return self.captured.head_total.sel(head_block=head.block, head=head.number).values

    def _sampled(self, patches: np.ndarray) -> np.ndarray:
        """[patch, member]: numbers for its two subjects and, if the plan has rewordings, its wording."""
        if not self.reworded:
            return self.members[patches]
        wordings = pd.factorize(self.captured.pair_wording.values[self.captured.usable.values])[0]
        return np.column_stack([self.members, len(self.entity) + wordings])[patches]

    def _counted(self, estimate: Estimate, patches: np.ndarray) -> Estimate:
        """Wordings widen an interval, but cannot make up for too few subjects."""
        count = self.count(patches)
        return replace(estimate, bounds=estimate.bounds if count >= FEWEST_ITEMS else None, items=count)

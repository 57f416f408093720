"""What takes the place of an ablated part: a constant, a mean by position, or another prompt's value."""

import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from caseback import formats
from caseback.errors import CasebackError, CasebackWarning
from caseback.methods.pairs import Aligned
from caseback.methods.positions import located
from caseback.methods.sweeps import run_jobs
from caseback.model.model import Model
from caseback.trials import Activation, Edit, Patch, Positions, Prompt, Replace, Site, Trial
from caseback.trials.score import Ids

FEW_PEERS = 5


class Replacement(Protocol):
    """Makes the edits of one kind of ablation."""

    def edit(self, site: Site, item: int, trial: Trial, places: list[int]) -> Edit:
        """The edit that ablates `site` at `places` of `trial`, which is run for prompt number `item`."""


@dataclass(frozen=True)
class Constant:
    """One value [width] for each whole site, at every position."""

    model: Model
    values: dict[Site, np.ndarray]

    def edit(self, site: Site, item: int, trial: Trial, places: list[int]) -> Edit:
        """See `Replacement`."""
        return Replace(site, places, self.values[site.whole][self.model.network.columns(site)])


def zeros(model: Model, wholes: list[Site]) -> Constant:
    """Zero for each of `wholes`."""
    return Constant(model, {whole: np.zeros(model.network.width(whole)) for whole in wholes})


def pooled_means(model: Model, wholes: list[Site], reference: list[Prompt], positions: Positions) -> Constant:
    """Each site's one mean, over all `positions` of all the `reference` prompts."""
    trials = (Trial(p, [Activation(whole, located(p, positions)) for whole in wholes]) for p in reference)
    totals: dict[Site, np.ndarray] = {}
    count = 0
    for result in model.run(trials):
        count += len(result[0])
        for whole, outputs in zip(wholes, result, strict=True):
            totals[whole] = totals.get(whole, 0) + outputs.sum(0, dtype=np.float64)
    return Constant(model, {whole: (total / count).astype(np.float32) for whole, total in totals.items()})


class Peers:
    """The reference prompts that can stand in for a prompt: those with as many of the chosen positions."""

    def __init__(self, reference: list[Prompt], positions: Positions) -> None:
        self.positions, self.by_count = positions, defaultdict(list)
        for prompt in reference:
            self.by_count[self.count(prompt)].append(prompt)

    def count(self, prompt: Prompt) -> int:
        """How many of the chosen positions `prompt` has."""
        return len(self.places(prompt))

    def places(self, prompt: Prompt) -> list[int]:
        """Those positions."""
        return prompt.locate(self.positions)

    def donor(self, prompt: Prompt, peer: Prompt) -> "AlignedDonor":
        """One of the prompt's peers, in step with it."""
        return AlignedDonor(peer, dict(zip(self.places(prompt), self.places(peer), strict=True)))

    def require(self, prompt: Prompt) -> None:
        """Refuse a prompt with no peer but itself, whose ablation would change nothing or be out of step."""
        if all(peer.ids == prompt.ids for peer in self.by_count[self.count(prompt)]):
            raise CasebackError(
                f"No other reference prompt has the length of {prompt.text!r} ({len(prompt.ids)} tokens), so "
                "its positions have no counterparts. Add `reference` prompts of that length, leave the "
                "prompt out, or use to='mean'. With pairs or `answers`, you can ablate only positions=-1."
            )

    def require_means(self, prompts: list[Prompt]) -> None:
        """As `require`, with a warning if sorting by length has left some prompt few peers to average."""
        for prompt in prompts:
            self.require(prompt)
        fewest = min(prompts, key=lambda prompt: len(self.by_count[self.count(prompt)]))
        if (count := len(self.by_count[self.count(fewest)])) < FEW_PEERS and len(self.by_count) > 1:
            _warn_of_few(fewest, count, "reference prompt", "Give more `reference` prompts of that length.")


def warn_of_few_targets(targets: Sequence[Prompt]) -> None:
    """Warn if means over the targets of each length would be those of one target, or of few out of many."""
    by_length: dict[int, dict[Ids, Prompt]] = defaultdict(dict)
    for target in targets:
        by_length[len(target.ids)][target.ids] = target
    first, *others = min(by_length.values(), key=len).values()
    remedy = "Give more pairs of that length."
    if not others:
        _warn_of_few(first, 1, "target", f"They are that target's own values. {remedy}")
    elif 1 + len(others) < FEW_PEERS and len(by_length) > 1:
        _warn_of_few(first, 1 + len(others), "target", remedy)


def _warn_of_few(prompt: Prompt, count: int, noun: str, remedy: str) -> None:
    few = formats.counted(count, noun)
    message = f"The means for {prompt.text!r} rest on only {few} of its length. {remedy}"
    warnings.warn(message, CasebackWarning, stacklevel=7)


class _Stretch(NamedTuple):
    """The positions of the peers that have this many `chosen`, or else a `continuation` of those peers."""

    chosen: int
    continuation: Ids = ()


class PositionMeans:
    """Each site's mean at each position, over a prompt's peers.

    Where a trial goes on into an answer of several tokens, the peers are continued with the same tokens.
    """

    def __init__(self, model: Model, wholes: list[Site], peers: Peers, trials: Iterable[Trial]) -> None:
        self.model, self.peers = model, peers
        needed: dict[int, dict[Ids, None]] = defaultdict(lambda: {(): None})
        for trial in trials:
            continuations = needed[peers.count(trial.prompt)]
            if max(trial.locate(peers.positions)) >= len(trial.prompt.ids):
                continuations[trial.continuation] = None

        def reading(peer: Prompt, continuation: Ids) -> Trial:
            places = slice(len(peer.ids), None) if continuation else peers.places(peer)
            return Trial(peer, [Activation(whole, places) for whole in wholes], (), continuation)

        jobs = (
            (_Stretch(count, continuation), [reading(peer, continuation)])
            for count, continuations in needed.items()
            for peer in peers.by_count[count]
            for continuation in continuations
        )
        self.means: dict[_Stretch, dict[Site, np.ndarray]] = defaultdict(dict)  # each [position, width]
        for stretch, (result,) in run_jobs(model, jobs):
            means, size = self.means[stretch], len(peers.by_count[stretch.chosen])
            for whole, values in zip(wholes, result, strict=True):
                means[whole] = means.get(whole, 0) + values.astype(np.float64) / size

    def edit(self, site: Site, item: int, trial: Trial, places: list[int]) -> Edit:
        """See `Replacement`."""
        inside, length = self.peers.places(trial.prompt), len(trial.prompt.ids)
        rows = dict(zip(inside, self.means[_Stretch(len(inside))][site.whole], strict=True))
        if max(places) >= length:
            rows |= enumerate(self.means[_Stretch(len(inside), trial.continuation)][site.whole], length)
        columns = self.model.network.columns(site)
        return Replace(site, places, np.array([rows[place][columns] for place in places]))


class AlignedDonor(NamedTuple):
    """A prompt, and its position for each position of the prompt that takes its values."""

    prompt: Prompt
    counterpart: dict[int, int]

    def places(self, trial: Trial, places: list[int]) -> list[int]:
        """Its positions for those `places` of `trial`, if it is continued with the same tokens."""
        length = len(trial.prompt.ids)
        shift = len(self.prompt.ids) - length
        return [self.counterpart[place] if place < length else place + shift for place in places]


@dataclass(frozen=True)
class Resampled:
    """The values of one donor for each prompt. A donor is continued with the same tokens as the trial."""

    donors: Sequence[AlignedDonor]

    def edit(self, site: Site, item: int, trial: Trial, places: list[int]) -> Edit:
        """See `Replacement`."""
        donor = self.donors[item]
        taken = donor.places(trial, places)
        return Patch(site, places, replace(donor.prompt, ids=donor.prompt.ids + trial.continuation), taken)


def random_donor(prompt: Prompt, peers: Peers, rng: np.random.Generator) -> AlignedDonor:
    """One of the prompt's peers, and never itself."""
    peers.require(prompt)
    others = [peer for peer in peers.by_count[peers.count(prompt)] if peer.ids != prompt.ids]
    return peers.donor(prompt, others[rng.integers(len(others))])


def target_donor(match: Aligned, positions: Positions) -> AlignedDonor:
    """A pair's target, for its source."""
    counterpart = {source: target for target, source in match.counterpart.items()}
    if lacking := [place for place in match.source.locate(positions) if place not in counterpart]:
        raise CasebackError(
            f"Position {lacking[0]} of {match.source.text!r} has no counterpart in {match.target.text!r}. "
            "Leave the pair out, or ablate only positions that have one, such as positions=-1."
        )
    return AlignedDonor(match.target, counterpart)

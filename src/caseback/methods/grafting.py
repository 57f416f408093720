"""Running one model with some of another's activations or weights, and scoring how far that moves it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise, product

import numpy as np

from caseback.engine.dispatch import Engine
from caseback.methods.diff import divergence, located, log_probabilities
from caseback.model.versions import Side, Versions
from caseback.network import borrowing
from caseback.network.lending import Loan
from caseback.network.parts import EMBEDDING, Part
from caseback.network.tokens import shared_length
from caseback.trials import ALL, Activation, Edit, Logits, Positions, Replace, Result, Site, Trial
from caseback.trials.standing import run_under

Held = dict[Site, np.ndarray]  # what a model holds in one trial, each [position, width]
GRAFTS_A_BATCH = 8  # Each batch runs its prompts unedited too, so it should serve several grafts.


class Grafts:
    """The fine-tune is the donor and the base the receiver, unless the grafts are in `reverse`.

    Each of the `trials` has one read. A LogProb is scored by its sum, and Logits by the mean KL from the
    donor, negated. The donor is run once, and its values at `sites` and `positions` are kept.
    """

    def __init__(
        self,
        versions: Versions,
        trials: Sequence[Trial],
        reverse: bool = False,
        sites: Iterable[Site] = (),
        positions: Positions = ALL,
    ) -> None:
        self.versions, self.trials, self.reverse = versions, trials, reverse
        self.giver: Side = "base" if reverse else "tuned"
        self.taker: Side = "tuned" if reverse else "base"
        self.places = [located(trial.prompt, positions, len(trial.continuation)) for trial in trials]
        self.by_kl = isinstance(trials[0].reads[0], Logits)
        wholes = list(dict.fromkeys(site.whole for site in sites))
        reading = [
            replace(trial, reads=[*trial.reads, *(Activation(site, at) for site in wholes)])
            for trial, at in zip(trials, self.places, strict=True)
        ]
        self._goals, self.donated = [], []
        for output, *values in versions[self.giver].run(reading):
            self._goals.append(log_probabilities(output) if self.by_kl else output.sum())
            self.donated.append(dict(zip(wholes, values, strict=True)))
        self.donor = np.zeros(len(trials)) if self.by_kl else np.array(self._goals)
        self._stretches = _Stretches(trials)

    @cached_property
    def receiver(self) -> np.ndarray:
        """[trial]: the score with no graft."""
        return self.under([()] * len(self.trials))

    def under(self, edits: Sequence[Sequence[Edit]]) -> np.ndarray:
        """[trial]: the receiver's score, with each trial's own `edits`."""
        return self._scores(self.versions[self.taker].run(self._edited(edits)))

    def of_activations(self, sets: Sequence[Sequence[Site]]) -> np.ndarray:
        """[set, trial]: the receiver's score, with the donor's values at each set of sites."""
        model, scores = self.versions[self.taker], np.empty((len(sets), len(self.trials)))
        groups = self._stretches.groups(model.engine.tuning.batch_tokens // GRAFTS_A_BATCH)
        runs = [(number, group) for group in groups for number in range(len(sets))]

        def trials() -> Iterator[Trial]:
            for number, group in runs:
                edits = self._donations(sets[number], group)
                yield from (replace(self.trials[index], edits=edits[index]) for index in group)

        cells = ((number, index) for number, group in runs for index in group)
        for (number, index), (output,) in zip(cells, model.run(trials(), scores.size), strict=True):
            scores[number, index] = self._score(index, output)
        return scores

    def of_weights(self, parts: Sequence[Part], sites: Sequence[Site] = ()) -> np.ndarray:
        """[trial]: the receiver's score, with the donor's weights in `parts`, and its values at `sites`."""
        donor, receiver = self.versions[self.giver], self.versions[self.taker]
        loan, change = (
            Loan(self.versions.weights, donor.network, receiver.network, self.reverse),
            self.versions.weights.change,
        )
        donor.require_unedited("a graft of its weights", "Graft activations, or give the plain model.")
        if not (parts := [part for part in parts if change.get(part) != 0]) and not sites:
            return self.receiver
        engine, everyone, skipped = receiver.engine, range(len(self.trials)), 0
        edits = self._donations(sites, everyone)
        if engine.name == "fast" and not (sites or receiver.in_force or EMBEDDING in parts):
            # The blocks below the first graft would only compute again what they did without it.
            skipped = min(part.level if isinstance(part, Site) else receiver.blocks for part in parts)
            start, whole = Site("state", skipped), [list(range(len(trial.ids))) for trial in self.trials]
            edits = self._stretches.replacing({start: slice(None)}, self._states, whole, everyone)
        elif engine.name == "batched" and any(
            isinstance(part, Site) and part.kind == "head" for part in parts
        ):
            engine = Engine(
                receiver.network, "reference"
            )  # Run twice, an attention would fill a cache twice.

        @borrowing.borrowing
        def scores() -> np.ndarray:
            loan.make(parts)
            receiver.network.skip_blocks(range(skipped))
            return self._scores(run_under(engine.run, receiver.in_force, self._edited(list(edits.values()))))

        return scores()

    @cached_property
    def _states(self) -> list[Held]:
        model = self.versions[self.taker]
        sites = [Site("state", depth) for depth in range(model.blocks + 1)]
        reading = [replace(trial, reads=[Activation(site, ALL) for site in sites]) for trial in self.trials]
        return [dict(zip(sites, result, strict=True)) for result in model.run(reading)]

    def _donations(self, sites: Sequence[Site], group: Sequence[int]) -> dict[int, list[Edit]]:
        columns = {site: self.versions[self.taker].network.columns(site) for site in sites}
        return self._stretches.replacing(columns, self.donated, self.places, group)

    def _edited(self, edits: Sequence[Sequence[Edit]]) -> list[Trial]:
        return [replace(trial, edits=own) for trial, own in zip(self.trials, edits, strict=True)]

    def _scores(self, results: Iterable[Result]) -> np.ndarray:
        return np.array([self._score(index, output) for index, (output,) in enumerate(results)])

    def _score(self, index: int, output: np.ndarray) -> float:
        if not self.by_kl:
            return float(output.sum())
        return -float(divergence(self._goals[index], log_probabilities(output)).mean())


class _Stretches:
    """Trials cut where they part from one another.

    Those that open alike, as conversations do, get the very same edits there, and so share that work.
    """

    def __init__(self, trials: Sequence[Trial]) -> None:
        self.ids = [trial.ids for trial in trials]
        self.order = sorted(range(len(trials)), key=self.ids.__getitem__)
        self.shared = [0, *(shared_length(self.ids[a], self.ids[b]) for a, b in pairwise(self.order))]
        self.cuts: dict[int, list[int]] = {}
        for rank, index in enumerate(self.order):
            # In sorted order, two trials share the least that any neighbours between them do.
            sides = self.shared[rank::-1], self.shared[rank + 1 :]
            lengths = {int(length) for side in sides for length in np.minimum.accumulate(side)}
            self.cuts[index] = sorted({0, *lengths, len(self.ids[index])})

    def groups(self, tokens: int) -> list[list[int]]:
        """The trials' numbers, in groups of about so many distinct tokens."""
        groups: list[list[int]] = []
        room = 0
        for index, shared in zip(self.order, self.shared, strict=True):
            if room <= 0:
                groups.append([])
                room, shared = max(tokens, 2 * len(self.ids[index])), 0
            groups[-1].append(index)
            room -= len(self.ids[index]) - shared
        return groups

    def replacing(
        self,
        columns: Mapping[Site, slice | np.ndarray],
        held: Sequence[Held],
        places: Sequence[list[int]],
        group: Sequence[int],
    ) -> dict[int, list[Edit]]:
        """For each trial of `group`, edits that put what is `held` at its `places` into each site."""
        made: dict[tuple, Replace] = {}
        edits: dict[int, list[Edit]] = {index: [] for index in group}
        for index, site in product(group, columns):
            for first, last in pairwise(np.searchsorted(places[index], self.cuts[index])):
                if at := tuple(places[index][first:last]):
                    values = held[index][site.whole][first:last, columns[site]]
                    key = site, self.ids[index][: at[-1] + 1], at
                    # An edit that is in force can give two trials other values for the same tokens.
                    if key not in made or not np.allclose(made[key].value, values, 1e-3, 1e-3):
                        made[key] = Replace(site, at, values)
                    edits[index].append(made[key])
        return edits

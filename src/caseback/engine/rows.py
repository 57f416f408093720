"""Pairs as plain rows, through which gradients can pass.

A run is one call of the whole model, with torch's own kernels. Rows are padded on the right, where no earlier
token can see it. The tokens before a pair's prompts part are the same in every run, so they are run once.
"""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from caseback.network import activated, borrowing, hooks
from caseback.network.network import Network
from caseback.network.prefix import Prefix
from caseback.trials import Site
from caseback.trials.score import Ids, Score

Side = Literal["source", "target"]
Values = dict[Site, Tensor]  # each [row × token, width]
Loss = Callable[[Tensor], Tensor]  # from scores [pair] to one number


class TokenPair(NamedTuple):
    """A pair in tokens. No run of it will differ from another before the position `start`."""

    source: Ids
    target: Ids
    score: Score
    counterpart: Mapping[int, int]  # from the target's positions to the source's
    start: int = 0

    @property
    def longest(self) -> int:
        """In tokens, with the answers' own."""
        return max(len(self.source), len(self.target)) + max(map(len, self.score.leads))


class PairRows:
    """A batch of pairs. Each has a row for each of its score's `leads`, which is usually one."""

    def __init__(self, network: Network, pairs: Mapping[int, TokenPair]) -> None:
        self.network, self.indices, self.pairs = network, list(pairs), list(pairs.values())
        self.start = min(pair.start for pair in self.pairs)
        self.rows = [(owner, lead) for owner, pair in enumerate(self.pairs) for lead in pair.score.leads]
        self.owners = [owner for owner, _ in self.rows]  # [row]: indices into `pairs`

    def halves(self) -> list["PairRows"]:
        """The same pairs in two batches."""
        pairs, middle = list(zip(self.indices, self.pairs, strict=True)), len(self.pairs) // 2
        return [PairRows(self.network, dict(half)) for half in (pairs[:middle], pairs[middle:])]

    def ids(self, side: Side) -> Tensor:
        """[row, token]: from `start` on."""
        rows = [(getattr(self.pairs[owner], side) + lead)[self.start :] for owner, lead in self.rows]
        width = max(map(len, rows))
        return torch.tensor([row + row[-1:] * (width - len(row)) for row in rows], device=self.network.device)

    @cached_property
    def prefix(self) -> Prefix:
        """The keys and values before `start`."""
        ids = [self.pairs[owner].target[: self.start] for owner in self.owners]
        return Prefix(self.network, torch.tensor(ids, device=self.network.device))

    @property
    def prefix_bytes(self) -> int:
        """At most how much memory the prefix takes."""
        network = self.network
        return 2 * len(self.rows) * self.start * network.depth * 4 * network.width(Site("state", 0))

    def flat(self, side: Side, places: Iterable[tuple[int, int]]) -> Tensor:
        """Where each (row, position in its prompt) lies in values [row × token, width]."""
        width = self.ids(side).shape[1]
        flat = [row * width + position - self.start for row, position in places]
        return torch.tensor(flat, dtype=torch.long, device=self.network.device)

    @borrowing.borrowing
    def record(self, side: Side, sites: Iterable[Site]) -> tuple[Tensor, Values]:
        """The scores [pair] of an unedited run, and its values at `sites`."""
        values: Values = {}
        return self.run(side, partial(self.keep, sites, values)), values

    def keep(self, sites: Iterable[Site], values: Values) -> None:
        """Have this run put its values at `sites` in `values`."""

        def keep(site: Site, seen: Tensor) -> Tensor:
            values[site] = seen.detach().to(self.network.device, torch.float32, copy=True)
            return seen

        for site in sites:
            self.network.change(site, partial(keep, site))

    def invoke_as(self, side: Side, like: Side) -> None:
        """Have an activated LoRA act on `side` where it does on `like`, in pairs of equal length."""
        if isinstance(self.network.module, activated.Activated):
            sides = [like if len(pair.source) == len(pair.target) else side for pair in self.pairs]
            prompts = [getattr(self.pairs[owner], sides[owner]) + lead for owner, lead in self.rows]
            ids = self.ids(side)
            activated.invoke_by(self.network.module, ids, prompts, ids.shape[1])

    @borrowing.borrowing
    def run(self, side: Side, prepare: Callable[[], None]) -> Tensor:
        """The scores [pair] of one side's prompts, under the hooks that `prepare` sets."""
        return self._scores(side, prepare, differentiable=False)

    @borrowing.borrowing
    def gradients(
        self, side: Side, prepare: Callable[[], None], leaves: Iterable[Tensor], loss: Loss = torch.sum
    ) -> tuple[Tensor, ...]:
        """Of the `loss` of those scores, at `leaves`, which are not looked at until the run is over.

        The hooks stay for the backward pass, which may run each block again. So each must bear repeating.
        """
        scores = self._scores(side, prepare, differentiable=True)
        return torch.autograd.grad(loss(scores), list(leaves), materialize_grads=True)

    def _scores(self, side: Side, prepare: Callable[[], None], differentiable: bool) -> Tensor:
        network = self.network
        borrowing.leave_inference_mode()
        cache = self.prefix.arguments if self.start else {"use_cache": False}
        network.evaluate()
        network.fuse()
        if differentiable:
            borrowing.differentiate(network.module)
        self.invoke_as(side, side)
        prepare()
        reading = _Reading(self, side)
        places = self.flat(side, reading.places)

        def narrow(_: nn.Module, args: tuple, kwargs: dict) -> hooks.Arguments:
            return (args[0].flatten(0, 1)[places.to(args[0].device)][None],), kwargs

        borrowing.before(network.unembedding, narrow)
        is_sliced = network.read_out(reading.tokens)
        output = network.module(input_ids=self.ids(side), **cache, **hooks.PLAIN_OUTPUT)
        logits = output.logits[0].float()
        return reading.scores(logits if is_sliced or reading.tokens is None else logits[:, reading.tokens])


class _Reading:
    """The logits that the scores need: at `places`, each a (row, position), and of `tokens` if not of all."""

    def __init__(self, rows: PairRows, side: Side) -> None:
        self.places: dict[tuple[int, int], int] = {}
        # For each pair and each of its two sides, each answer's (place, token)s.
        self.answers = []
        for owner, pair in enumerate(rows.pairs):
            score, first_row, last = pair.score, rows.owners.index(owner), len(getattr(pair, side)) - 1
            skipped = len(score.shared_lead or ())
            self.answers.append(
                [
                    [
                        [
                            (self._place(first_row + score.row(answer), last + step), answer[step])
                            for step in range(skipped, len(answer))
                        ]
                        for answer in answers
                    ]
                    for answers in (score.source, score.target)
                ]
            )
        self.tokens: list[int] | None = None
        if all(pair.score.shared_lead is not None for pair in rows.pairs):
            scores = [pair.score for pair in rows.pairs]
            self.tokens = sorted({answer[-1] for score in scores for answer in score.source + score.target})

    def _place(self, row: int, position: int) -> int:
        return self.places.setdefault((row, position), len(self.places))

    def scores(self, logits: Tensor) -> Tensor:
        """[pair], from `logits` [place, token]. Normalising over only `tokens` changes no score."""
        column = {token: index for index, token in enumerate(self.tokens or ())}
        answers = [answer for sides in self.answers for side in sides for answer in side]
        places, tokens = zip(*(step for answer in answers for step in answer), strict=True)
        steps = logits.log_softmax(-1)[list(places), [column.get(token, token) for token in tokens]]
        totals = torch.stack([part.sum() for part in steps.split([len(answer) for answer in answers])])
        by_side = totals.split([len(side) for sides in self.answers for side in sides])
        source, target = torch.stack([sums.logsumexp(0) for sums in by_side]).view(-1, 2).T
        return source - target

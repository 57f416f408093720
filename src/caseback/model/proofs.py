"""The self-check's comparisons, and the model's own rounding noise, against which they are judged."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from caseback.engine.dispatch import Engine
from caseback.engine.row_planner import FEWEST_SPARED
from caseback.engine.settings import Executor, Tuning
from caseback.network import borrowing, hooks, sites
from caseback.network.network import Network
from caseback.trials import (
    ALL,
    Activation,
    Add,
    Edit,
    Logits,
    Patch,
    Pattern,
    Prompt,
    Read,
    Replace,
    Result,
    Site,
    Trial,
)

NOISE_DRAWS = 3


class ArrayComparison(NamedTuple):
    """What was got, and what it should equal. The `quantity` is a kind of site, or "logits"."""

    quantity: str
    got: np.ndarray
    wanted: np.ndarray

    @property
    def error(self) -> float:
        """The largest difference, relative to the largest value."""
        return float(np.abs(self.got - self.wanted).max() / max(np.abs(self.wanted).max(), 1e-30))


Comparisons = Iterator[ArrayComparison]


class Prover:
    """Runs the network's probe, and a variant of it that differs in the third token from the end."""

    def __init__(self, network: Network) -> None:
        self.network, self.reference = network, Engine(network, "reference")
        ids = network.probe
        other = next(token for token in ids if token != ids[-3])
        self.prompt = Prompt("self-check", ids)
        self.variant = Prompt("self-check, changed", (*ids[:-3], other, *ids[-2:]))
        self.final = Site("state", network.depth)
        stream = [Site(kind, level) for kind in ("state", *sites.writes()) for level in network.levels(kind)]
        *values, self.logits = self._run([*(Activation(site, ALL) for site in stream), Logits(None, ALL)])
        self.seen = dict(zip(stream, values, strict=True))

    def noise(self, quantity: str) -> float:
        """The largest error that about one rounding makes in `quantity`."""
        return max(self._state_noise[quantity], self._score_noise if quantity == "pattern" else 0)

    @cached_property
    def _state_noise(self) -> dict[str, float]:
        states = {site: values for site, values in self.seen.items() if site.kind == "state"}
        reads = [*self._reads_in_blocks(), Activation(self.final, ALL), Logits(None, ALL)]
        return self._jittered(states, reads, whole_tokens=False)

    @cached_property
    def _score_noise(self) -> float:
        """Scaling a whole key rounds its scores. pythia-160m's reach 80,000, where one rounding is 0.008."""
        keys = [Site("key", level) for level in self.network.levels("key")]
        if not keys:
            return 0
        values = dict(zip(keys, self._run([Activation(site, ALL) for site in keys]), strict=True))
        return self._jittered(values, self._reads_in_blocks(), whole_tokens=True)["pattern"]

    def _jittered(self, seen: dict[Site, np.ndarray], reads: list, whole_tokens: bool) -> dict[str, float]:
        rng, step = np.random.default_rng(0), _rounding(self.network)
        steady, noise = self._run(reads), defaultdict[str, float](float)
        for _ in range(NOISE_DRAWS):
            jitter = [
                Add(
                    site,
                    ALL,
                    step * values * rng.normal(size=(len(values), 1) if whole_tokens else values.shape),
                )
                for site, values in seen.items()
            ]
            for comparison in _compared(reads, self._run(reads, *jitter), steady):
                noise[comparison.quantity] = max(noise[comparison.quantity], comparison.error)
        return noise

    def hooks(self) -> Comparisons:
        """The logits with a tap on every state and write, against those with none."""
        yield ArrayComparison("logits", self.logits, _stock_logits(self.network, self.prompt.ids))

    def causal(self) -> Comparisons:
        """The final states before the variant's changed token, against the prompt's."""
        (early,) = self._run([Activation(self.final, slice(-3))], prompt=self.variant)
        yield from _by_token("state", early, self.seen[self.final][:-3])

    def carries(self, kind: str) -> Comparisons:
        """The logits of the prompt patched with itself at every level."""
        patches = [Patch(Site(kind, level), ALL, self.prompt) for level in self.network.levels(kind)]
        (logits,) = self._run([Logits(None, ALL)], *patches)
        yield ArrayComparison("logits", logits, self.logits)

    def sums(self, *kinds: str) -> Comparisons:
        """Each block's input and writes, against its output."""
        network = self.network
        levels = sorted({level for kind in kinds for level in network.levels(kind)}) or network.require("mlp")
        for level in levels:
            total = np.sum(
                [self.seen[site] for site in (Site("state", level), *network.writes(level))], axis=0
            )
            yield from _by_token("state", network.carries[level] * total, self.seen[Site("state", level + 1)])
        # A sum can hold by luck. An edit to a write must also arrive in the stream.
        after, carry = Site("state", levels[-1] + 1), network.carries[levels[-1]]
        state = self.seen[after][-1:]
        (doubled,) = self._run([Activation(after)], Add(network.writes(levels[-1])[-1], -1, state / carry))
        yield ArrayComparison("state", doubled, 2 * state)

    def makes(self, kind: str) -> Comparisons:
        """The write that follows once each unit is the variant's, against the variant's own."""
        level, write = self.network.require(kind)[0], sites.KINDS[kind].proof.write
        place = self.network.places[kind][level]
        has_write = write is not None and level in self.network.levels(write)
        # The last position cannot tell a parallel block's first MLP from the variant's. The changed one can.
        read = (
            Activation(Site(str(write), level), [-3, -1])
            if has_write
            else Activation(Site("state", level + 1))
        )
        patches = [Patch(Site(kind, level, tuple(range(place.units))), ALL, self.variant)]
        if not has_write:
            patches.append(Patch(Site("state", level), -1, self.variant))
        yield from _compared([read], self._run([read], *patches), self._run([read], prompt=self.variant))

    def attends(self, query: str, key: str, value: str) -> Comparisons:
        """One head's pattern, and then its output, from the variant's query, key and value."""
        level = self.network.require(query)[-1]
        heads, groups = (self.network.places[kind][level].units for kind in (query, key))
        # A gate on the head's output is no site, so the position that is read has the variant's state.
        same_gate = Patch(Site("state", level), -1, self.variant)
        for head in sorted({heads // 3, heads - 1}):
            group = head * groups // heads
            parts = Site(query, level, head), Site(key, level, group), Site(value, level, group)
            patches = [Patch(part, ALL, self.variant) for part in parts]
            reads = [Pattern(level), Activation(Site("head", level, head))]
            wanted_pattern, wanted_output = self._run(reads, prompt=self.variant)
            pattern, _ = self._run(reads, *patches[:2])
            _, output = self._run(reads, same_gate, *patches)
            yield ArrayComparison("pattern", pattern[head], wanted_pattern[head])
            yield ArrayComparison("head", output, wanted_output)

    def weighs(self, kind: str) -> Comparisons:
        """Attention weights, against the nearest that are causal and sum to at most 1."""
        for weights in self._run([Pattern(level) for level in self.network.require(kind)]):
            yield ArrayComparison(kind, weights, np.tril(np.abs(weights)))
            yield ArrayComparison(kind, weights.sum(-1), np.minimum(weights.sum(-1), 1))

    def lens(self) -> Comparisons:
        """The final states, unembedded by themselves, against the logits."""
        logits = self.network.unembed(torch.from_numpy(self.seen[self.final]))
        yield ArrayComparison("logits", logits.cpu().numpy(), self.logits)

    def two_rows(self) -> Comparisons:
        """The same, for only the likeliest token and the least likely."""
        tokens = [int(self.logits[-1].argmax()), int(self.logits[-1].argmin())]
        logits = self.network.unembed(torch.from_numpy(self.seen[self.final]), tokens)
        yield ArrayComparison("logits", logits.cpu().numpy(), self.logits[:, tokens])

    def agrees(self, executor: Executor) -> Comparisons:
        """An executor against the reference, on prompts of unequal length and with each known site edited."""
        network = self.network
        middle = Site("state", network.depth // 2)
        inner = [
            Patch(
                Site(kind, levels[len(levels) // 2], 0 if sites.KINDS[kind].unit else None),
                [-3, -1],
                self.variant,
            )
            for kind in sites.parts()
            if not sites.KINDS[kind].proof.lazy and (levels := network.levels(kind))
        ]
        reads: list[Read] = [Activation(self.final), Logits()]
        patterns = [Pattern(level) for level in network.levels("pattern")[-1:]]
        trials = [
            Trial(self.variant, [*reads, *patterns]),
            Trial(Prompt("self-check, shorter", self.prompt.ids[:-2]), reads),
            Trial(self.prompt, reads, [Patch(middle, -3, self.variant)]),
            Trial(self.prompt, reads, [Add(middle, -2, self.seen[middle][-1]), *inner]),
        ]
        results = zip(Engine(network, executor).run(trials), self.reference.run(trials), strict=True)
        for trial, (got, wanted) in zip(trials, results, strict=True):
            yield from _compared(trial.reads, got, wanted)

    def resumed(self) -> Comparisons:
        """Edited rows of unequal length that share a prefix, against the reference."""
        middle, ids = Site("state", self.network.depth // 2), self.prompt.ids
        reads: list[Read] = [Activation(self.final), Logits()]
        kinds = [
            Trial(self.prompt, reads, [Add(middle, -3, self.seen[middle][-1])]),
            Trial(self.prompt, reads, [Add(Site("state", 0), -1, self.seen[Site("state", 0)][1])]),
            Trial(Prompt("self-check, shorter", ids[:-1]), reads),
        ]
        # So many rows that the planner finds the prefix worth caching.
        got = list(Engine(self.network, "batched").run(kinds * (FEWEST_SPARED // max(len(ids) - 3, 1))))
        for ours, wanted in zip(got[-len(kinds) :], self.reference.run(kinds), strict=True):
            yield from _compared(reads, ours, wanted)

    def edits_alike(self, executor: Executor, kinds: Sequence[str]) -> Comparisons:
        """An executor against the reference, just after a block in which half of the units are patched."""
        level = self.network.require(kinds[0])[0]
        halves = [
            Site(kind, level, tuple(range(0, self.network.places[kind][level].units, 2))) for kind in kinds
        ]
        reads = [Activation(Site("state", level + 1), [-3, -1])]
        trial = Trial(self.prompt, reads, [Patch(site, [-3, -1], self.variant) for site in halves])
        (got,), (wanted,) = Engine(self.network, executor).run([trial]), self.reference.run([trial])
        yield from _compared(reads, got, wanted)

    def alone(self, executor: Executor) -> Comparisons:
        """One trial between two neighbours, against the same trial between two others.

        Each block is given its true input, so that rounding cannot grow through the stack and hide a leak.
        """
        depth, length = self.network.depth, len(self.prompt.ids)
        engine = Engine(self.network, executor, Tuning(batch_tokens=6 * depth * length))  # one batch
        first, second = (
            [t for level in range(depth) for t in self._flanked(level, shift)] for shift in (1, 2)
        )
        results = list(zip(first, engine.run(first), engine.run(second), strict=True))
        for trial, got, wanted in results[1::3]:
            yield from _compared(trial.reads, got, wanted)

    def _flanked(self, level: int, shift: int) -> list[Trial]:
        """One block on its true input, between two runs of it on that input moved along by `shift` tokens."""
        site = Site("state", level)
        reads = [Activation(part, ALL) for part in (*self.network.writes(level), Site("state", level + 1))]
        true, moved = self.seen[site], np.roll(self.seen[site], shift, axis=0)
        return [Trial(self.prompt, reads, [Replace(site, ALL, state)]) for state in (moved, true, moved)]

    def _reads_in_blocks(self) -> list[Read]:
        levels = self.network.levels
        writes = [Activation(Site(kind, level), ALL) for kind in sites.writes() for level in levels(kind)]
        return [*writes, *map(Pattern, levels("pattern"))]

    def _run(self, reads: list, *edits: Edit, prompt: Prompt | None = None) -> Result:
        return next(self.reference.run([Trial(prompt or self.prompt, reads, edits)]))


def _rounding(network: Network) -> float:
    """The relative error of one rounding. Matrix products may round more than the dtype does, as in TF32."""
    values = torch.linspace(1, 2, 64 * 64).view(64, 64).to(network.device, network.dtype)
    copied = torch.nn.functional.linear(values, torch.eye(64).to(values), None)
    return max(torch.finfo(network.dtype).eps / 2, float((copied / values - 1).abs().max()))


def _compared(reads: Sequence[Read], got: Result, wanted: Result) -> Comparisons:
    for read, ours, theirs in zip(reads, got, wanted, strict=True):
        if isinstance(read, Activation):
            yield from _by_token(read.site.kind, ours, theirs)
        else:
            yield ArrayComparison("pattern" if isinstance(read, Pattern) else "logits", ours, theirs)


def _by_token(quantity: str, got: np.ndarray, wanted: np.ndarray) -> Comparisons:
    """Each token by itself, since the first one's values can be hundreds of times the others'."""
    return (ArrayComparison(quantity, ours, theirs) for ours, theirs in zip(got, wanted, strict=True))


@borrowing.borrowing
def _stock_logits(network: Network, ids: tuple[int, ...]) -> np.ndarray:
    network.evaluate()
    output = network.module(input_ids=network.row(ids), use_cache=False, **hooks.PLAIN_OUTPUT)
    return output.logits[0].float().cpu().numpy()

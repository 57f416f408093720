"""Proves, on a short prompt, each thing that discovery found and each shortcut that the engine takes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from caseback.engine.dispatch import Engine
from caseback.errors import CasebackError, NotFiniteError, first_line
from caseback.network.hooks import evaluating
from caseback.network.network import Network
from caseback.network.structure import tolerance
from caseback.trials import ALL, Activation, Add, Logits, Patch, Pattern, Prompt, Read, Result, Site, Trial

Comparisons = Iterator[tuple[np.ndarray, np.ndarray]]  # what was got, and what it should equal


@dataclass(frozen=True)
class Check:
    name: str
    statement: str
    passed: bool
    error: float | None  # the largest difference, relative to the largest value
    detail: str | None = None


def self_check(network: Network, ids: tuple[int, ...]) -> list[Check]:
    """Run every check, and withdraw from `network` whatever fails."""
    probe = _Probe(network, ids)
    checks: list[Check] = []

    def passes(name: str, statement: str, compare: Callable[[], Comparisons], *withdrawn: str) -> bool:
        checks.append(check := _judge(name, statement, compare, tolerance(network.dtype)))
        if not check.passed:
            network.unproved.update(
                dict.fromkeys(withdrawn, f"the self-check could not show that {statement}")
            )
        return check.passed

    def require(name: str, statement: str, compare: Callable[[], Comparisons], remedy: str) -> None:
        if not passes(name, statement, compare):
            detail = f" ({checks[-1].detail})" if checks[-1].detail else ""
            raise CasebackError(f"The self-check could not show that {statement}{detail}. {remedy}")

    unreadable = "Caseback cannot read this architecture; use another model."
    require("hooks", "hooks leave the logits as they were", probe.hooks, unreadable)
    require("causal", "a late token leaves earlier ones alone", probe.causal, "Use a causal language model.")
    require("self-patch", "patching a prompt with itself changes nothing", probe.self_patch, unreadable)
    passes("writes", "attention and MLP writes sum to each block's change", probe.writes, "attention", "mlp")
    passes("heads", "the heads together make the attention's write", probe.heads, "head")
    passes("patterns", "attention weights are causal and sum to at most 1", probe.patterns, "pattern")
    passes("lens", "the lens at the last depth equals the output", probe.lens, "lens")
    if network.slices_unembedding:
        statement = "two rows of the unembedding give the same two logits"
        network.slices_unembedding = passes("two-rows", statement, probe.two_rows)
    passes("fast", "the fast engine equals the reference under edits", probe.fast)
    return checks


def _judge(name: str, statement: str, compare: Callable[[], Comparisons], allowed: float) -> Check:
    try:
        errors = [np.abs(got - wanted).max() / max(np.abs(wanted).max(), 1e-30) for got, wanted in compare()]
    except NotFiniteError:
        raise
    except Exception as error:  # An unknown architecture may fail in any way, and each way is a "no".
        return Check(name, statement, False, None, first_line(error))
    worst = float(np.max(errors))
    return Check(name, statement, worst <= allowed, worst if np.isfinite(worst) else None)


class _Probe:
    def __init__(self, network: Network, ids: tuple[int, ...]) -> None:
        self.network, self.reference = network, Engine(network, fast=False)
        self.prompt = Prompt("self-check", ids)
        other = next(token for token in ids if token != ids[-3])
        self.variant = Prompt("self-check, changed", (*ids[:-3], other, *ids[-2:]))
        self.final = Site("state", network.depth)
        sites = [
            Site(kind, level) for kind in ("state", "attention", "mlp") for level in network.levels(kind)
        ]
        *values, self.logits = self.run([*(Activation(site, ALL) for site in sites), Logits(None, ALL)])
        self.seen = dict(zip(sites, values, strict=True))

    def run(self, reads: list[Read], *edits: Patch | Add) -> Result:
        return next(self.reference.run([Trial(self.prompt, reads, edits)]))

    def hooks(self) -> Comparisons:
        with evaluating(self.network.module, "eager" if self.network.eager else None):
            stock = self.network.module(input_ids=self.network.row(self.prompt.ids), use_cache=False).logits
        yield self.logits, stock[0].float().cpu().numpy()

    def causal(self) -> Comparisons:
        (early,) = next(self.reference.run([Trial(self.variant, [Activation(self.final, slice(-3))])]))
        yield from zip(early, self.seen[self.final][:-3], strict=True)

    def self_patch(self) -> Comparisons:
        patches = [Patch(Site("state", depth), ALL, self.prompt) for depth in self.network.levels("state")]
        yield self.run([Logits(None, ALL)], *patches)[0], self.logits

    def writes(self) -> Comparisons:
        levels = self.network.require("mlp")
        for level in levels:
            total = sum(self.seen[Site(kind, level)] for kind in ("state", "attention", "mlp"))
            yield from zip(np.asarray(total), self.seen[Site("state", level + 1)], strict=True)
        # A sum can hold by luck. An edit to a write must also arrive in the stream.
        after = Site("state", levels[-1] + 1)
        state = self.seen[after][-1]
        yield self.run([Activation(after)], Add(Site("mlp", levels[-1]), -1, state))[0][0], 2 * state

    def heads(self) -> Comparisons:
        # In the lowest block, the last token's own input is the same in both prompts.
        level = self.network.require("head")[0]
        heads = self.network.blocks[level].heads
        assert heads is not None
        has_write = level in self.network.levels("attention")
        read = Activation(Site("attention", level) if has_write else Site("state", level + 1))
        patches = [Patch(Site("head", level, head), -1, self.variant) for head in range(heads.count)]
        same_input = Patch(Site("state", level), -1, self.variant)
        yield (
            self.run([read], same_input, *patches)[0],
            next(self.reference.run([Trial(self.variant, [read])]))[0],
        )

    def patterns(self) -> Comparisons:
        for weights in self.run([Pattern(level) for level in self.network.require("pattern")]):
            yield weights, np.tril(np.abs(weights))
            yield weights.sum(-1), np.minimum(weights.sum(-1), 1)

    def lens(self) -> Comparisons:
        yield self.network.unembed(torch.from_numpy(self.seen[self.final])).cpu().numpy(), self.logits

    def two_rows(self) -> Comparisons:
        tokens = [int(self.logits[-1].argmax()), int(self.logits[-1].argmin())]
        got = self.network.unembed(torch.from_numpy(self.seen[self.final]), tokens)
        yield got.cpu().numpy(), self.logits[:, tokens]

    def fast(self) -> Comparisons:
        network = self.network
        middle = Site("state", network.depth // 2)
        inner = [
            Patch(Site(kind, levels[len(levels) // 2], head), [-3, -1], self.variant)
            for kind, head in (("attention", None), ("mlp", None), ("head", 0))
            if (levels := network.levels(kind))
        ]
        reads: list[Read] = [Activation(self.final), Logits()]
        patterns = [Pattern(level) for level in network.levels("pattern")[-1:]]
        trials = [
            Trial(self.variant, [*reads, *patterns]),
            Trial(self.prompt, reads, [Patch(middle, -3, self.variant)]),
            Trial(self.prompt, reads, [Add(middle, -2, self.seen[middle][-1]), *inner]),
        ]
        for got, wanted in zip(
            Engine(network, fast=True).run(trials), self.reference.run(trials), strict=True
        ):
            yield from zip(got, wanted, strict=True)

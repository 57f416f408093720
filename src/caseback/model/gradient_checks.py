"""The self-checks of gradients and edges. Each is run when it is first needed, and its result is kept."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from caseback.engine.batching import Room
from caseback.engine.edges import Edges
from caseback.engine.footprint import Work
from caseback.engine.gradients import EMBEDDING, FromDepth, central_difference
from caseback.engine.relevance import HeldRun
from caseback.engine.rows import PairRows, TokenPair
from caseback.errors import Fallbacks, UnsupportedError
from caseback.model.proofs import ArrayComparison, Comparisons, Prover
from caseback.model.selfcheck import Check, allowance, judge
from caseback.network import activated, borrowing, hooks
from caseback.network.network import Network
from caseback.network.tracing import tolerance
from caseback.trials import Site
from caseback.trials.score import Score

# Each moves the states by this share of their length. Rounding spoils the small, and curvature the large.
STEPS = (1e-3, 1e-2, 1e-4, 3e-3, 3e-2, 3e-4, 3e-5, 1e-1)
SLOPE_ERROR = 0.01


class GradientChecks:
    """What a network has been proved to allow. The results go into `checks`."""

    def __init__(self, network: Network, checks: list[Check], fallbacks: Fallbacks) -> None:
        self.network, self.checks, self.fallbacks = network, checks, fallbacks
        self._edges: Edges | None = None

    @borrowing.borrowing
    def require_gradients(self) -> None:
        """Raise `UnsupportedError` unless gradients agree with finite differences."""
        if hooks.has_foreign(self.network.module):
            raise UnsupportedError(
                "The model has a forward hook that is not Caseback's. Gradients and edges run padded rows, "
                "where it would edit the wrong tokens. Remove it first."
            )
        allowed = max(SLOPE_ERROR, 2 * tolerance(self.network.dtype))
        statement = "gradients agree with finite differences"
        self._require(self._check("gradients", statement, partial(self._slopes, allowed), lambda _: allowed))

    @borrowing.borrowing
    def edges(self) -> Edges:
        """The model's edges. Raises `UnsupportedError` unless they can be masked and differentiated."""
        self.require_gradients()
        borrowing.leave_inference_mode()
        self._edges = edges = self._edges or Edges(self.network, bypassed=not self.skips_blocks())
        statement = "all edges give the source's run, and none the target's"
        self._require(self._check("edges", statement, partial(self._all_or_none, edges)))
        return edges

    @borrowing.borrowing
    def require_shares(self) -> None:
        """Raise `UnsupportedError` unless a score divides exactly among the tokens and the biases."""
        statement = "the tokens' shares and the biases add up to the score"
        allowed = tolerance(self.network.dtype)
        self._require(self._check("shares", statement, self._add_up, lambda _: allowed))

    @borrowing.borrowing
    def skips_prefix(self) -> bool:
        """Whether a run can go on from cached keys and values. A recurrent block has more to remember."""
        if len(self.network.levels("pattern")) < self.network.depth or activated.is_in(self.network.module):
            return False
        statement = "a run that goes on from a cached prefix equals a whole one"
        if not (passed := self._check("prefix", statement, self._from_prefix).passed):
            self.fallbacks.note(
                f"The self-check could not show that {statement}, so gradients run every position."
            )
        return passed

    @borrowing.borrowing
    def skips_blocks(self) -> bool:
        """Whether a run can begin at any depth. It cannot if a block takes its keys from a lower one."""
        statement = "a run that begins from a state equals a whole one"
        if not (passed := self._check("skips", statement, self._from_states).passed):
            self.fallbacks.note(
                f"The self-check could not show that {statement}, so gradients run every block, and no head "
                "has edges of its own."
            )
        return passed

    def room(self, work: Work) -> Room:
        """The memory that is free now, for batches of this kind of work."""
        return Room(self.network, work, self.fallbacks)

    def _require(self, check: Check) -> None:
        if not check.passed:
            detail = f" ({check.detail})" if check.detail else ""
            remedy = "Load it in float32, or use" if self.network.dtype.itemsize < 4 else "Use"
            raise UnsupportedError(
                f"This model has no usable {check.name}: the self-check could not show that "
                f"{check.statement}{detail}. {remedy} caseback.patch, which needs none."
            )

    def _check(self, name: str, statement: str, compare: Callable, allow: Callable | None = None) -> Check:
        if not (check := next((made for made in self.checks if made.name == name), None)):
            borrowing.leave_inference_mode()
            allow = allow or partial(allowance, self._prover, False)
            self.checks.append(check := judge(name, statement, compare, allow))
        return check

    @cached_property
    def _prover(self) -> Prover:
        return Prover(self.network)

    def _rows(self, start: int = 0) -> PairRows:
        """The probe, against a target that differs at two of its last three tokens."""
        source, logits = self._prover.prompt.ids, self._prover.logits[-1]
        target = (
            *self._prover.variant.ids[:-1],
            next(token for token in source[::-1] if token != source[-1]),
        )
        score = Score(((int(logits.argmax()),),), ((int(logits.argmin()),),))
        return PairRows(self.network, {0: TokenPair(source, target, score, {}, start)})

    def _slopes(self, allowed: float) -> Comparisons:
        """The score's slope along its own gradient, and along another direction, at the embedding."""
        rows = self._rows()
        runs, point = FromDepth(rows, 0, skips=False), rows.record("target", [EMBEDDING])[1][EMBEDDING]
        score, gradient = runs.scores, runs.gradient(point)
        # Along its own direction, a gradient that lacks a whole path can still look right.
        other = torch.randn(point.shape, generator=torch.Generator().manual_seed(0)).to(point)
        directions = [vector * point.norm() / vector.norm().clamp_min(1e-30) for vector in (gradient, other)]
        wanted = np.array([float((gradient * direction).sum()) for direction in directions])
        tried = []
        for step in STEPS:
            got = [central_difference(score, point, step * direction) / step for direction in directions]
            tried.append(ArrayComparison("slope", np.array(got), wanted))
            if tried[-1].error <= allowed:
                break
        yield min(tried, key=lambda comparison: comparison.error)

    def _add_up(self) -> Comparisons:
        """Against the score of a plain run, so the rule cannot have changed the model either."""
        hooks.set_aside(self.network.module.modules())
        logits = self._prover.logits[-1]
        run = HeldRun(self.network, self.network.probe, int(logits.argmax()), int(logits.argmin()), kinds=())
        total = run.shares(EMBEDDING).sum() + run.biases
        yield ArrayComparison("logits", total.cpu().numpy(), np.ptp(logits))

    def _from_prefix(self) -> Comparisons:
        rows = self._rows(start=len(self._prover.prompt.ids) - 3)
        final = Site("state", self.network.depth)
        for _ in range(2):  # The second would show a cache that had grown.
            got = rows.record("source", [final])[1][final]
            yield ArrayComparison("state", got.cpu().numpy(), self._prover.seen[final][-3:])

    def _from_states(self) -> Comparisons:
        """The last block by itself, against the same block after those below it."""
        rows, site = self._rows(), Site("state", self.network.depth - 1)
        states = rows.record("target", [site])[1][site]
        runs = (partial(FromDepth(rows, site.level, skips).scores, states) for skips in (True, False))
        yield ArrayComparison("state", *map(self._unembedded, runs))

    def _all_or_none(self, edges: Edges) -> Comparisons:
        """What reaches the unembedding, since one score could be right by luck."""
        rows = self._rows()
        (pair,) = rows.pairs
        _, baseline = rows.record("target", edges.sites)
        for kept, ids in ((True, pair.source), (False, pair.target)):
            mask = edges.mask(np.full(len(edges.graph.sender_of), kept))
            got = self._unembedded(partial(edges.scores, rows, baseline, mask))
            yield ArrayComparison(
                "state", got, self._unembedded(partial(self.network.forward, ids, [-1], {}))
            )

    @borrowing.borrowing
    def _unembedded(self, run: Callable[[], Tensor]) -> np.ndarray:
        seen: list[Tensor] = []
        borrowing.before(self.network.unembedding, lambda _, args, kwargs: seen.append(args[0][0, -1]))
        run()
        return seen[0].float().cpu().numpy()

"""Sends each trial to the fastest executor that is right for it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import groupby

import numpy as np
import torch

from caseback.engine import checks, kernels
from caseback.engine.batched import BatchedClimb
from caseback.engine.planner import Batch, plan
from caseback.engine.reference import Progress, Reference
from caseback.engine.row_planner import plan_rows
from caseback.engine.settings import Executor, Tuning
from caseback.engine.tree import TreeClimb
from caseback.errors import CasebackError, Fallbacks
from caseback.network import borrowing, hooks
from caseback.network.cached_prefix import CachedPrefix
from caseback.network.network import Network
from caseback.trials import Result, Trial

SLOW = "the reference engine, which makes one plain pass for each trial. Sweeps take many times as long."
HALVED = "Memory ran out, so batches were made smaller. That costs speed, and nothing else."
_HOOKED = f"The model has a forward hook that is not Caseback's, so trials go to {SLOW} Remove it for speed."


@dataclass
class Engine:
    """Runs trials on a network, with `executor` unless a trial or the model's hooks rule that out."""

    network: Network
    executor: Executor
    tuning: Tuning = field(default_factory=Tuning)
    progress: Progress = lambda tokens: None
    fallbacks: Fallbacks = field(default_factory=Fallbacks)

    @property
    def name(self) -> Executor:
        """The executor that trials go to now."""
        return "reference" if hooks.has_foreign(self.network.module) else self.executor

    @property
    def is_reporting(self) -> bool:
        """Whether something, such as a run, is being told of the work."""
        return self.progress is not Engine.progress

    @contextmanager
    def reporting(self, progress: Progress) -> Iterator[None]:
        """Tell `progress` of the work that is done, in tokens through the whole stack."""
        before, self.progress = self.progress, progress
        try:
            yield
        finally:
            self.progress = before

    @contextmanager
    def tuned_as(self, tuning: Tuning) -> Iterator[None]:
        """Use another kernel and batch size."""
        before, self.tuning = self.tuning, tuning
        try:
            yield
        finally:
            self.tuning = before

    def run(self, trials: Iterable[Trial]) -> Iterator[Result]:
        """Results in order. Both ends are lazy, so a corpus streams through in constant memory."""
        stable = self.network.stable_length

        def is_past_stable(trial: Trial) -> bool:
            return stable is not None and checks.longest_sequence(trial) > stable

        for is_long, group in groupby(map(partial(checks.checked, self.network), trials), is_past_stable):
            if self.executor == "reference":
                yield from self._run_plainly(group)
            elif is_long:
                why = f"Past {stable:,} tokens this model moves every position, so such trials go to"
                self.fallbacks.note(f"{why} {SLOW}")
                yield from self._run_plainly(group)
            else:
                yield from self._run_in_batches(group, self.executor)

    @borrowing.borrowing
    def unembed(self, states: torch.Tensor) -> torch.Tensor:
        """Logits [state, token] for `states` [state, width], with the tuned kernel."""
        kernels.use(self.tuning.kernel)
        return self.network.unembed(states)

    def _run_plainly(self, trials: Iterable[Trial]) -> Iterator[Result]:
        reference = Reference(self.network)
        for trial in trials:
            try:
                result = reference.run(trial)
            except (MemoryError, RuntimeError) as error:
                if is_out_of_memory(error):
                    raise _too_large(trial) from error
                raise
            self.progress(len(trial.ids))
            yield result

    def _run_in_batches(self, trials: Iterable[Trial], executor: Executor) -> Iterator[Result]:
        _keep_freed_memory()
        tuning, longest_row = self.tuning, self.network.longest_row if executor == "fast" else None
        size = min(tuning.batch_tokens, longest_row // 4) if longest_row else tuning.batch_tokens
        depth, resumes = self.network.depth, self.network.resumes
        batches = plan(trials, depth, size) if executor == "fast" else plan_rows(trials, depth, size, resumes)
        # Kept for this call alone, since the weights may have changed by the next.
        prefix_of = lru_cache(maxsize=1)(partial(CachedPrefix.of, self.network))
        while batch := _next_batch(batches):
            if self.name == "reference":
                self.fallbacks.note(_HOOKED)
                yield from self._run_plainly(batch.trials)
            elif longest_row and len(batch.token) > longest_row:
                why = f"This model scales attention past {longest_row:,} tokens, so long trials go to"
                self.fallbacks.note(f"{why} {SLOW}")
                yield from self._run_plainly(batch.trials)
            elif self.tuning == tuning and (results := self._try_batch(batch, executor, prefix_of)):
                # Each is let go as it is given, so that two batches' results are never held at once.
                results.reverse()
                while results:
                    yield results.pop()
            else:  # Memory has run out since this batch's size was chosen.
                yield from self._run_in_batches(batch.trials, executor)

    @borrowing.borrowing
    def _try_batch(
        self, batch: Batch, executor: Executor, prefix_of: Callable[[tuple[int, ...]], CachedPrefix]
    ) -> list[Result] | None:
        """The batch's results. Running out of memory gives None, and halves the batch for good."""
        borrowing.pause_collector()
        kernels.use(self.tuning.kernel)
        try:
            if executor == "fast":
                return TreeClimb(self.network, batch).results(self.progress)
            prefix = prefix_of(batch.prefix) if batch.prefix else None
            return BatchedClimb(self.network, batch, prefix).results(self.progress)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            if len(batch.trials) == 1:
                raise _too_large(batch.trials[0]) from error
        self.tuning = Tuning(kernel=self.tuning.kernel, batch_tokens=self.tuning.batch_tokens // 2)
        self.fallbacks.note(HALVED)
        return None


def is_out_of_memory(error: Exception) -> bool:
    """Only CUDA has an error of its own for this. The allocators of the CPU and of MPS have their phrases."""
    phrases = ("can't allocate memory", "not enough memory", "out of memory")
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or any(p in str(error) for p in phrases)


@borrowing.restoring
def _next_batch(batches: Iterator[Batch]) -> Batch | None:
    borrowing.pause_collector()
    return next(batches, None)


def _too_large(trial: Trial) -> CasebackError:
    return CasebackError(
        f"One trial of {checks.longest_sequence(trial):,} tokens does not fit in memory beside the model. "
        "Free some, shorten the prompt, or load the model in bfloat16."
    )


def _keep_freed_memory() -> None:
    """glibc gives back to the system any block larger than it has seen freed, up to 32 MB (mallopt(3)).

    Freeing one that large spares a page fault for every 4 kB of a batch's temporaries.
    """
    np.empty(31 << 20, dtype=np.uint8)

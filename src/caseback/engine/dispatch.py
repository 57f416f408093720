"""Checks trials, and sends each to an executor."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, groupby

import numpy as np
import torch

from caseback.engine import kernels
from caseback.engine.planner import plan
from caseback.engine.reference import Progress, run_reference
from caseback.engine.settings import Tuning
from caseback.engine.tree import run_batch
from caseback.errors import CasebackError
from caseback.network.network import Network
from caseback.trials import Logits, LogProb, Output, Patch, Result, Site, Trial


@dataclass
class Engine:
    network: Network
    fast: bool
    tuning: Tuning = field(default_factory=Tuning)
    progress: Progress = lambda tokens: None
    _known_sites: set[Site] = field(default_factory=set, init=False)

    @property
    def name(self) -> str:
        return "fast" if self.fast else "reference"

    @contextmanager
    def reporting(self, progress: Progress) -> Iterator[None]:
        before, self.progress = self.progress, progress
        try:
            yield
        finally:
            self.progress = before

    @contextmanager
    def tuned_as(self, tuning: Tuning) -> Iterator[None]:
        before, self.tuning = self.tuning, tuning
        try:
            yield
        finally:
            self.tuning = before

    def run(self, trials: Iterable[Trial]) -> Iterator[Result]:
        """Results in order. Both ends are lazy, so a corpus streams through in constant memory."""
        stable = self.network.stable_length

        def takes_shortcuts(trial: Trial) -> bool:
            length = self._checked_length(trial)
            return self.fast and (stable is None or length <= stable)

        for fast, group in groupby(trials, takes_shortcuts):
            if fast:
                yield from self._run_fast(group)
            else:
                yield from run_reference(self.network, group, self.progress)

    def unembed(self, states: torch.Tensor) -> torch.Tensor:
        with kernels.using(self.tuning.kernel):
            return self.network.unembed(states)

    def _run_fast(self, trials: Iterator[Trial]) -> Iterator[Result]:
        _keep_freed_memory()
        while True:
            with _collector_paused():
                results, trials = self._run_batch(trials)
            if not results:
                return
            # Each is let go as it is given, so that two batches' results are never held at once.
            results.reverse()
            while results:
                yield results.pop()

    def _run_batch(self, trials: Iterator[Trial]) -> tuple[list[Result], Iterator[Trial]]:
        """The next results, and the trials that are left. Running out of memory halves the batch for good."""
        while batch := next(plan(trials, self.network.depth, self.tuning.batch_tokens), None):
            try:
                with kernels.using(self.tuning.kernel):
                    return run_batch(self.network, batch, self.progress), trials
            except (MemoryError, RuntimeError) as error:
                if not _is_out_of_memory(error):
                    raise
                if len(batch.requests) == 1:
                    raise CasebackError(
                        f"One trial of {len(batch.token):,} tokens does not fit in memory beside the model. "
                        "Free some, shorten the prompt, or load the model in bfloat16."
                    ) from error
                self.tuning = Tuning(kernel=self.tuning.kernel, batch_tokens=self.tuning.batch_tokens // 2)
                trials = chain([requests[0].trial for requests in batch.requests], trials)
        return [], trials

    def _checked_length(self, trial: Trial) -> int:
        """The longest sequence that `trial` runs."""
        network = self.network
        if not trial.prompt.ids or not trial.reads:
            raise CasebackError("A trial needs a prompt of at least one token, and at least one read.")
        for item in (*trial.edits, *trial.reads):
            if isinstance(item, Output):
                self._check_output(trial, item)
            elif item.site not in self._known_sites:
                network.columns(item.site)
                self._known_sites.add(item.site)
        length = max([len(trial.ids), *(len(e.source.ids) for e in trial.edits if isinstance(e, Patch))])
        if network.context and length > network.context:
            raise CasebackError(
                f"The prompt {trial.prompt.text[:40]!r}… needs {length:,} tokens, and this model takes "
                f"at most {network.context:,}. Shorten it."
            )
        return length

    def _check_output(self, trial: Trial, read: Output) -> None:
        positions = len(trial.locate(read.positions))
        if not positions:
            raise CasebackError(f"{read.positions} selects no position of {trial.prompt.text!r}.")
        if isinstance(read, Logits | LogProb) and read.tokens is not None:
            if not (len(read.tokens) and 0 <= min(read.tokens) <= max(read.tokens) < self.network.vocabulary):
                raise CasebackError(f"A read needs token ids from 0 to {self.network.vocabulary - 1}.")
            if isinstance(read, LogProb) and positions not in (1, len(read.tokens)):
                raise CasebackError(f"LogProb has {len(read.tokens)} tokens for {positions} positions.")


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A batch's many small objects set off full collections, each of which walks all of transformers."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _keep_freed_memory() -> None:
    """glibc gives back to the system any block larger than it has seen freed, up to 32 MB (mallopt(3)).

    Freeing one that large spares a page fault for every 4 kB of a batch's temporaries.
    """
    np.empty(31 << 20, dtype=np.uint8)


def _is_out_of_memory(error: Exception) -> bool:
    # torch's CPU allocator raises a plain RuntimeError.
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)

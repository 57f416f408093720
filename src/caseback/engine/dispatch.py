"""Checks trials, and sends each to an executor."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, groupby

import torch

from caseback.engine.fast import run_batch
from caseback.engine.planner import plan
from caseback.engine.reference import Progress, run_reference
from caseback.errors import CasebackError
from caseback.model.network import Network
from caseback.trials import Logits, LogProb, Output, Patch, Result, Site, Trial


@dataclass
class Engine:
    network: Network
    fast: bool
    batch_tokens: int = 1024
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

    def _run_fast(self, trials: Iterator[Trial]) -> Iterator[Result]:
        """Running out of memory halves the batch, for the rest of this engine's life."""
        while batch := next(plan(trials, self.network.depth, self.batch_tokens), None):
            try:
                results = run_batch(self.network, batch, self.progress)
            except (MemoryError, RuntimeError) as error:
                if not _is_out_of_memory(error):
                    raise
                if len(batch.requests) == 1:
                    raise CasebackError(
                        f"One trial of {len(batch.token):,} tokens does not fit in memory beside the model. "
                        "Free some, shorten the prompt, or load the model in bfloat16."
                    ) from error
                self.batch_tokens //= 2
                trials = chain([requests[0].trial for requests in batch.requests], trials)
            else:
                yield from results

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


def _is_out_of_memory(error: Exception) -> bool:
    # torch's CPU allocator raises a plain RuntimeError.
    return isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error)

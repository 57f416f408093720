"""Sharing a run's captures among workers, a shard at a time. This process loads no weights."""

import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from caseback.errors import CasebackError, CasebackWarning
from caseback.planning.code import capture_digest
from caseback.runs import shards, worker
from caseback.runs.capturing import Attempt, NotCaptured, Order, Profile
from caseback.runs.job import Job
from caseback.runs.progress import log
from caseback.runs.request import LoadOptions
from caseback.runs.shards import Unfinished

Future = Any  # Dask's, or the standard library's


@dataclass
class _Underway:
    """A capture that the workers have begun, and what has come back of it."""

    name: str
    order: Order
    parts: dict[str, bytes]
    fallbacks: list[str] = field(default_factory=list)


class _Shard(NamedTuple):
    capture: _Underway
    wanted: list[str]  # its parts, or none for whichever come next


class Sharing(ABC):
    """One worker begins a capture. If a shard's time is not enough, the rest of that stage is shared out."""

    recipe: worker.Recipe
    profile: Profile

    def can_take(self, name: str) -> bool:
        """Whether to hand over a shard of this capture now. A scheduler that heeds priorities takes all."""
        return True

    def handed_over(self, text: Path) -> Path | worker.Text:
        """The ordinary text as a worker gets it. One on this machine reads the run's copy, and makes none."""
        return text

    @abstractmethod
    def submit(self, task: Callable, arguments: tuple, name: str, priority: float) -> Future:
        """Have a worker call `worker.with_warnings(task, *arguments)`."""

    @abstractmethod
    def next_ended(self, running: Collection[Future]) -> tuple[Future, Attempt]:
        """Wait for any one of the shards."""

    def capture(self, job: Job) -> None:
        """Make every capture that `job` lacks, and keep each as it comes."""
        job.warn_of(self.profile.record.fallbacks)
        own, twins = job.lacking(twins=False), job.lacking(twins=True)
        if self.recipe.beside_twin:
            self._capture(job, own | twins)
            return
        self._capture(job, own)
        if twins:  # They come last, so that no worker goes back to a model that it has dropped.
            log.info("Building the untrained twin.")
            self._capture(job, twins)

    def _capture(self, job: Job, waiting: dict[str, str]) -> None:
        ready: list[_Shard] = []
        running: dict[Future, _Shard] = {}
        while waiting or ready or running:
            ready += _begun(job, waiting, {shard.capture.name for shard in (*ready, *running.values())})
            ready.sort(key=lambda shard: -_priority(job, shard.capture.name))
            held_back = []
            for shard in ready:
                if not running or self.can_take(shard.capture.name):
                    running[self._submit(job, shard)] = shard
                else:
                    held_back.append(shard)
            ready = held_back
            job.refresh_page()  # Only now, so that no worker waits for the drawing.
            if running:
                self._go_on(job, ready, running)
        job.refresh_page()

    def _go_on(self, job: Job, ready: list[_Shard], running: dict[Future, _Shard]) -> None:
        """Keep what comes of the next shard to end, and add to `ready` those that can then follow."""
        ended, attempt = self.next_ended(running)
        capture = running.pop(ended).capture
        job.meter.count_towards(capture.name, attempt.tokens)
        capture.fallbacks = list(dict.fromkeys([*capture.fallbacks, *attempt.fallbacks]))
        if isinstance(attempt.result, Unfinished):
            job.keep_parts(capture.name, attempt.result.made)
            capture.parts |= attempt.result.made
            ready += [_Shard(capture, wanted) for wanted in attempt.result.left]
            if not any(shard.capture is capture for shard in (*ready, *running.values())):
                ready.append(_Shard(capture, []))  # The study can go on to its next stage.
            return
        # It has no other shards, unless this one failed.
        ready[:] = [shard for shard in ready if shard.capture is not capture]
        for future in [future for future, shard in running.items() if shard.capture is capture]:
            del running[future]
            future.cancel()
        _keep(job, capture.name, capture.order.study.name, Attempt(attempt.result, capture.fallbacks))

    def _submit(self, job: Job, shard: _Shard) -> Future:
        capture, order = shard.capture, shard.capture.order
        parts = shards.OneShard(capture.parts, shard.wanted, shards.SHARD_SECONDS)
        text = self.handed_over(job.text) if order.plan.text else job.text
        arguments = self.recipe, self.profile, capture_digest(order.study), order, parts, text
        return self.submit(worker.capture, arguments, capture.name, _priority(job, capture.name))


def recipe_for(model: Any, options: LoadOptions) -> worker.Recipe:
    """How workers are to load `model`."""
    if not isinstance(model, str | os.PathLike):
        raise CasebackError(
            "Workers load the model themselves. Give its name, or a folder that they all see."
        )
    folder = str(Path(model).absolute()) if Path(model).exists() else None
    return worker.Recipe(os.fspath(model), options, folder)


def received(future: Future) -> Any:
    """A task's result. Its warnings are given here."""
    result, said = future.result()
    for message in said:
        warnings.warn(message, CasebackWarning, stacklevel=2)
    return result


def _begun(job: Job, waiting: dict[str, str], underway: set[str]) -> list[_Shard]:
    """The first shard of each capture whose needs are settled. Those captures leave `waiting`."""
    begun: list[_Shard] = []
    for name, study in list(waiting.items()):
        if {*waiting, *underway}.isdisjoint({*job.plan.studies[study].needs, study} - {name}):
            del waiting[name]
            if isinstance(order := job.order(name, study), NotCaptured):
                _keep(job, name, study, Attempt(order))
            else:
                begun.append(_Shard(_Underway(name, order, job.parts_of(name)), []))
                underway = underway | {name}
    return begun


def _priority(job: Job, name: str) -> float:
    """The work that waits on a capture. The first study and the twins go ahead, for the sake of the page.

    Studies that have a twin come next. Their two captures are made in turn, which would draw out the end.
    """
    studies, costs = job.plan.studies, job.meter.costs
    everything = sum(costs.values())
    if name == next(iter(studies)) or name not in studies:
        return 2 * everything
    waiting = costs[name] + sum(costs.get(other, 0) for other in studies if name in studies[other].needs)
    return everything + waiting if len(studies[name].roles) > 1 else waiting


def _keep(job: Job, name: str, study: str, attempt: Attempt) -> None:
    job.meter.finish(name)
    job.keep(name, study, attempt)
    job.warn_of(attempt.fallbacks)

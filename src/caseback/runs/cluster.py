"""Capturing on the workers of a Dask scheduler. This process loads no weights."""

import os
import warnings
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

from caseback.errors import CasebackError, CasebackWarning, first_line
from caseback.inputs import arguments
from caseback.runs import progress, shards, worker
from caseback.runs.capturing import Attempt, NotCaptured, Order, Profile
from caseback.runs.code import study_code
from caseback.runs.job import Job
from caseback.runs.request import LoadOptions
from caseback.runs.shards import Unfinished

try:
    import dask
    from distributed import Client, Future, KilledWorker, wait
except ImportError as error:
    raise CasebackError("A cluster needs Dask. In Caseback's folder: pip install '.[cluster]'") from error

_DIED = "killed every worker that took it. Give the workers more memory, and run the same command."
# A shard carries the captures that it builds on. Scattered instead, they would be lost with a worker.
_CONFIG = {"distributed.admin.large-graph-warning-threshold": "1 TB"}


@dataclass
class _Underway:
    """A capture that the workers have begun, and what has come back of it."""

    name: str
    order: Order
    parts: dict[str, bytes]
    fallbacks: list[str] = field(default_factory=list)


class Cluster:
    """Hands a run's captures to the workers. The first to be free describes the model.

    One worker begins a capture. If a shard's time is not enough, the rest of that stage is shared out.
    """

    def __init__(self, client: Client, recipe: worker.Recipe) -> None:
        self.client, self.recipe = client, recipe
        try:
            self.profile: Profile = _received(
                client.submit(worker.with_warnings, worker.profile, recipe, pure=False)
            )
        except KilledWorker as error:
            raise CasebackError(f"Loading {recipe.name!r} {_DIED}") from error

    def capture(self, job: Job) -> None:
        """Make every capture that `job` lacks, and keep each as it comes."""
        job.warn_of(self.profile.record.fallbacks)
        # Twins come last, so that no worker goes back to a model that it has dropped.
        for twins in (False, True):
            self._capture(job, job.lacking(twins))

    def _capture(self, job: Job, waiting: dict[str, str]) -> None:
        running: dict[Future, _Underway] = {}
        while waiting or running:
            for name, study in list(waiting.items()):
                unsettled = {*waiting, *(capture.name for capture in running.values())}
                if unsettled.isdisjoint(job.plan.studies[study].needs):
                    del waiting[name]
                    if isinstance(order := job.order(name, study), NotCaptured):
                        _keep(job, name, study, Attempt(order))
                        continue
                    capture = _Underway(name, order, job.parts_of(name))
                    running[self._submit(job, capture, [])] = capture
            if running:
                self._go_on(job, running, wait([*running], return_when="FIRST_COMPLETED").done.pop())

    def _go_on(self, job: Job, running: dict[Future, _Underway], ended: Future) -> None:
        """Keep what came of the shard that has `ended`, and start the shards that can now follow."""
        capture, attempt = running.pop(ended), _result(ended)
        job.meter.count_towards(capture.name, attempt.tokens)
        capture.fallbacks = list(dict.fromkeys([*capture.fallbacks, *attempt.fallbacks]))
        others = [future for future, own in running.items() if own is capture]
        if not isinstance(attempt.result, Unfinished):
            for future in others:  # There are none, unless this shard failed.
                del running[future]
                future.cancel()
            _keep(job, capture.name, capture.order.study, Attempt(attempt.result, capture.fallbacks))
            return
        job.keep_parts(capture.name, attempt.result.made)
        capture.parts |= attempt.result.made
        for wanted in attempt.result.left:
            running[self._submit(job, capture, wanted)] = capture
        if not others and not attempt.result.left:  # The study can go on to its next stage.
            running[self._submit(job, capture, [])] = capture

    def _submit(self, job: Job, capture: _Underway, wanted: list[str]) -> Future:
        order, shard = capture.order, shards.OneShard(capture.parts, wanted, shards.SHARD_SECONDS)
        text = worker.Text(job.text.name, job.text.read_bytes() if order.plan.text else b"")
        task = worker.capture, self.recipe, self.profile, study_code(order.study), order, shard, text
        key = f"{capture.name}-{uuid4().hex}"
        return self.client.submit(
            worker.with_warnings, *task, key=key, priority=job.meter.costs[capture.name]
        )


@contextmanager
def connected(address: str, model: Any, options: LoadOptions, shown: bool) -> Iterator[Cluster]:
    """The cluster at `address`, whose workers drop the model afterwards. `shown` allows messages."""
    if not isinstance(model, str | os.PathLike):
        raise CasebackError(
            "Workers load the model themselves. Give its name, or a folder that they all see."
        )
    if isinstance(address, int) or address == "":  # Dask would start a cluster of its own.
        raise arguments.wrong("cluster", address, "the address of a Dask scheduler")
    recipe = worker.Recipe(os.fspath(Path(model).absolute() if Path(model).exists() else model), options)
    try:
        client = Client(address, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise CasebackError(
            f"Cannot reach a Dask scheduler at {address!r}: {first_line(error)}. "
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from error
    with client, client.as_current(), dask.config.set(_CONFIG):
        try:
            if not client.nthreads():
                progress.say(f"Waiting for a worker. Start one with `dask worker {address}`.", shown)
            yield Cluster(client, recipe)
        except (CancelledError, OSError) as error:
            raise CasebackError(
                f"The cluster at {address!r} was lost: {first_line(error)}. "
                "Run the same command: finished work is kept."
            ) from error
        finally:
            with suppress(OSError):
                client.run(worker.release, recipe.run, on_error="ignore")


def _received(future: Future) -> Any:
    result, said = future.result()
    for message in said:
        warnings.warn(message, CasebackWarning, stacklevel=2)
    return result


def _result(future: Future) -> Attempt:
    try:
        return _received(future)
    except KilledWorker:
        return Attempt(NotCaptured("failed", f"It {_DIED}"))


def _keep(job: Job, name: str, study: str, attempt: Attempt) -> None:
    job.meter.finish(name)
    job.keep(name, study, attempt)
    job.warn_of(attempt.fallbacks)

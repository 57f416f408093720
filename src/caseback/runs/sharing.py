"""Sharing a run's captures among Dask's workers, a shard at a time. This process loads no weights."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any
from uuid import uuid4

import cloudpickle
import torch
from distributed import Future, KilledWorker, fire_and_forget, wait

from caseback.errors import CasebackError, first_line
from caseback.runs import cluster, worker
from caseback.runs.capturing import Capture
from caseback.runs.job import Job
from caseback.runs.models import Models, Survey
from caseback.runs.progress import log
from caseback.runs.request import Request
from caseback.runs.shards import Shard

_DIED = "killed every worker that took it. Give each more memory, as fewer workers have, and run again."


class Workers:
    """Those of the request's cluster, or else `count` on this machine, for as long as the `stack` lasts."""

    def __init__(self, models: Models, request: Request, count: int, stack: ExitStack) -> None:
        if models.is_loaded:
            raise CasebackError(
                "Workers load a model themselves. Give its name, or a folder that they all see."
            )
        self._models, self._request, address = models, request, request.cluster
        self._local = list(range(count)) if address is None else []
        # A twin takes seconds to build and check, so only half of them hold one beside the model.
        self._with_twins = self._local[(count + 1) // 2 :]
        if address is None:
            log.info(f"Starting {count} workers. Each loads and checks the model, and one tunes the kernel.")
            self._client = stack.enter_context(
                cluster.started(count, max(torch.get_num_threads() // count, 1))
            )
            return
        self._client = stack.enter_context(cluster.connected(address))
        stack.callback(self._release)
        if not self._client.nthreads():
            log.info(f"Waiting for a worker. Start one with `dask worker {address}`.")

    def survey(self) -> Survey:
        """One worker describes and tunes the model. Meanwhile, the others of this machine get ready."""
        surveyed = self._submit(Models.survey, self._local[:1])
        for name in self._local[1:]:
            builds_twin = name in self._with_twins and "twin" in self._request.plan.roles
            fire_and_forget(self._submit(partial(worker.get_ready, builds_twin=builds_twin), [name]))
        try:
            return _received(surveyed)
        except KilledWorker as error:
            raise CasebackError(f"Loading the model {_DIED}") from error

    def capture(self, captures: Sequence[Capture], job: Job) -> None:
        """One worker begins each capture. If a shard's time is not enough, the rest is shared out."""
        waiting, running = list(captures), dict[Future, Capture]()
        while waiting or running:
            for capture in list(waiting):
                unsettled = {other.name for other in (*waiting, *running.values()) if other is not capture}
                if unsettled.isdisjoint([*capture.plan.needs, capture.study.name]):
                    waiting.remove(capture)
                    running |= self._shards(capture, [[]] if job.begin(capture) else [], job)
            job.refresh_page()  # Only now, so that no worker waits for the drawing.
            for ended in wait(list(running), return_when="FIRST_COMPLETED").done if running else ():
                if ended in running:
                    self._go_on(ended, running, job)
        job.refresh_page()

    def _go_on(self, ended: Future, running: dict[Future, Capture], job: Job) -> None:
        capture = running.pop(ended)
        try:
            shard, tokens = _received(ended)
        except KilledWorker:  # Dask has tried it on several.
            shard, tokens = Shard(failed=f"It {_DIED}"), 0
        job.meter.count(capture.name, tokens)
        job.keep(capture, shard)
        others = [future for future in running if running[future] is capture]
        if shard.is_last:
            for future in others:  # There are none, unless this one failed.
                del running[future]
                future.cancel()
        else:  # When the last of those that were shared out is back, the study goes on from there.
            capture.parts |= shard.parts
            running |= self._shards(capture, shard.left or ([] if others else [[]]), job)

    def _shards(self, capture: Capture, shards: Sequence[Sequence[str]], job: Job) -> dict[Future, Capture]:
        """Each of the `shards` names its parts, or none for whichever come next."""
        text, code = self._request.text, worker.code_digest(capture.study)
        # A worker on this machine reads the run's copy of the text, and makes none.
        content = text.read_bytes() if capture.plan.text and not self._local else None
        names = self._with_twins if capture.role != "model" and capture.survey.together else []
        task = partial(worker.make_shard, capture=capture, code=code, text=text, content=content)
        priority = _priority(capture, job)
        return {self._submit(partial(task, wanted=wanted), names, priority): capture for wanted in shards}

    def _submit(self, task: Callable[[Models], Any], names: list[int], priority: float = 0) -> Future:
        try:
            sent = cloudpickle.dumps((self._models, task))
        except Exception as error:  # A study's functions may hold anything.
            raise CasebackError(
                f"Cannot send a study to the workers: {first_line(error)}. Use one."
            ) from error
        key = f"shard-{uuid4().hex}"
        return self._client.submit(worker.call, sent, key=key, priority=priority, workers=names or None)

    def _release(self) -> None:
        with suppress(OSError):
            self._client.run(worker.release, self._models.run, on_error="ignore")


def _received(future: Future) -> Any:
    result, said = future.result()
    for warning in said:
        warnings.warn(warning, stacklevel=2)
    return result


def _priority(capture: Capture, job: Job) -> float:
    """The work that waits on a capture. The first study and the other roles lead, for the sake of the page.

    Studies that have several roles come next. Their captures are made in turn, which would draw out the end.
    """
    studies, costs = job.request.plan.studies, job.meter.to_come
    everything = sum(costs.values())
    if capture.name == next(iter(studies)) or capture.role != "model":
        return 2 * everything
    waiting = costs[capture.name] + sum(costs.get(n, 0) for n in studies if capture.name in studies[n].needs)
    return everything + waiting if len(capture.plan.roles) > 1 else waiting

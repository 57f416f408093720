"""Capturing in several processes of this machine.

Threads share only a model's tensor work. Processes also share the planning, the tokenising and the drawing
of the page, which count for much beside a small model.
"""

import multiprocessing
import os
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch

from caseback.errors import CasebackError
from caseback.network import loading, memory
from caseback.runs import lifeline, worker
from caseback.runs.capturing import Attempt
from caseback.runs.progress import log
from caseback.runs.request import LoadOptions
from caseback.runs.room import SMALL_BYTES, has_room_for_twins
from caseback.runs.sharing import Sharing, received, recipe_for

FEWEST_BYTES = 2 * 10**8  # A smaller model's run is too short to repay starting the workers.
WORKING_BYTES = 15 * 10**8  # for a worker's libraries and batches
STUDIES_EACH = 3  # With fewer, a worker would often wait for another's study.
_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@dataclass
class _Worker:
    """A pool of one process, so that a task can be sent to the process that holds its model."""

    pool: ProcessPoolExecutor
    task: Future | None = None  # the latest

    def is_busy(self) -> bool:
        return self.task is not None and not self.task.done()


class Processes(Sharing):
    """The workers all load the model at once. The first tunes and describes it.

    A twin takes seconds to build and check, so where it is held beside the model, only half of the workers
    have one. They build it while the first is tuning.
    """

    def __init__(self, pools: list[ProcessPoolExecutor], recipe: worker.Recipe, has_twins: bool) -> None:
        self.recipe, self._workers = recipe, [_Worker(pool) for pool in pools]
        self._with_twins = self._workers[(len(pools) + 1) // 2 :]
        first, *others = self._workers
        threads = max(torch.get_num_threads() // len(pools), 1)
        with _threads_limited(threads):  # Each of these starts a process.
            described = first.pool.submit(worker.with_warnings, worker.profile, recipe)
            for other in others:
                twins = len(self._with_twins) if has_twins and other in self._with_twins else 0
                other.pool.submit(worker.with_warnings, worker.get_ready, recipe, twins)
        self.profile = received(described)
        record = self.profile.record
        size = record.parameters * loading.named_dtype(record.dtype).itemsize
        self.recipe = replace(
            recipe, beside_twin=has_room_for_twins(size, record.device, len(self._with_twins))
        )

    def can_take(self, name: str) -> bool:
        """Only if a worker is free for it, since a pool knows no priorities."""
        return not all(one.is_busy() for one in self._suited_to(name))

    def submit(self, task: Callable, arguments: tuple, name: str, priority: float) -> Future:
        """The first worker that is free takes it."""
        chosen = min(self._suited_to(name), key=_Worker.is_busy)
        chosen.task = chosen.pool.submit(worker.with_warnings, task, *arguments)
        return chosen.task

    def next_ended(self, running: Collection[Future]) -> tuple[Future, Attempt]:
        """If a worker dies, they all stop."""
        ended = wait(running, return_when=FIRST_COMPLETED).done.pop()
        return ended, received(ended)

    def _suited_to(self, name: str) -> list[_Worker]:
        return self._with_twins if name.endswith(".twin") and self.recipe.beside_twin else self._workers


def suitable_count(model: Any, options: LoadOptions, studies: int) -> int:
    """Several for a small model on a CPU, if they can share its threads evenly and half of the memory."""
    threads = torch.get_num_threads()
    most = min(threads, studies // STUDIES_EACH)
    if most < 2 or not isinstance(model, str | os.PathLike):
        return 1
    trust = options.get("trust_remote_code", False)
    config = loading.Source(os.fspath(model), options.get("revision"), trust).config()
    size = loading.weight_bytes(config, loading.named_dtype(options.get("dtype") or "float32"), trust)
    if loading.checked_device(options.get("device")) != "cpu" or not FEWEST_BYTES <= size <= SMALL_BYTES:
        return 1
    most = min(most, int(memory.free_bytes("cpu") / 2 / (size + WORKING_BYTES)))
    return max((count for count in range(1, most + 1) if threads % count == 0), default=1)


@contextmanager
def started(count: int, model: Any, options: LoadOptions, has_twins: bool) -> Iterator[Processes]:
    """So many workers, which end with the run, however it ends."""
    recipe = recipe_for(model, options)
    log.info(
        f"Starting {count} workers. Each loads the model and runs the self-check, and one tunes the kernel."
    )
    context = multiprocessing.get_context("spawn")  # A forked child hangs in torch's threads.
    theirs, ours = context.Pipe(duplex=False)
    with theirs, ExitStack() as stack, ours:
        pools = [ProcessPoolExecutor(1, context, lifeline.hold, (theirs,)) for _ in range(count)]
        try:
            yield Processes([stack.enter_context(pool) for pool in pools], recipe, has_twins)
        except BrokenProcessPool as error:
            raise CasebackError(
                "A worker process died, as one does when memory runs out. Finished work is kept, so run "
                "again with --workers 1. A script that asks for several must keep its work under "
                '`if __name__ == "__main__":`.'
            ) from error


@contextmanager
def _threads_limited(threads: int) -> Iterator[None]:
    """For the processes that start meanwhile. Libraries read these variables when they are imported."""
    before = {name: os.environ[name] for name in _THREAD_LIMITS if name in os.environ}
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, str(threads)))
    try:
        yield
    finally:
        for name in _THREAD_LIMITS:
            del os.environ[name]
        os.environ.update(before)

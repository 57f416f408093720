"""Capturing in several processes of this machine.

Threads share only a model's tensor work. Processes also share the planning, the tokenising and the drawing
of the page, which count for much beside a small model.
"""

import multiprocessing
import os
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch

from caseback.errors import CasebackError
from caseback.network import loading, memory
from caseback.runs import lifeline, worker
from caseback.runs.capturing import Attempt
from caseback.runs.local import SMALL_BYTES, has_room_for_twins
from caseback.runs.progress import log
from caseback.runs.request import LoadOptions
from caseback.runs.sharing import Sharing, received, recipe_for

FEWEST_BYTES = 2 * 10**8  # A smaller model's run is too short to repay starting the workers.
WORKING_BYTES = 15 * 10**8  # for a worker's libraries and batches
STUDIES_EACH = 3  # With fewer, a worker would often wait for another's study.
_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class Processes(Sharing):
    """The workers all load the model at once, and the first describes it."""

    def __init__(self, pool: ProcessPoolExecutor, count: int, recipe: worker.Recipe) -> None:
        self.pool, self.at_once, self.recipe = pool, count, recipe
        with _threads_limited(max(torch.get_num_threads() // count, 1)):  # Each of these starts a process.
            described = self.submit(worker.profile, (recipe,))
            for _ in range(count - 1):
                self.submit(worker.get_ready, (recipe,))
        self.profile = received(described)
        record = self.profile.record
        size = record.parameters * loading.named_dtype(record.dtype).itemsize
        self.recipe = replace(recipe, beside_twin=has_room_for_twins(size, record.device, count))

    def submit(self, task: Callable, arguments: tuple, name: str = "", priority: float = 0) -> Future:
        """Tasks are taken in the order in which they are given."""
        return self.pool.submit(worker.with_warnings, task, *arguments)

    def next_ended(self, running: Collection[Future]) -> tuple[Future, Attempt]:
        """If a worker dies, they all stop."""
        ended = wait(running, return_when=FIRST_COMPLETED).done.pop()
        return ended, received(ended)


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
def started(count: int, model: Any, options: LoadOptions) -> Iterator[Processes]:
    """So many workers, which end with the run, however it ends."""
    recipe = recipe_for(model, options)
    log.info(f"Starting {count} workers. Each loads the model, runs the self-check and tunes its kernel.")
    context = multiprocessing.get_context("spawn")  # A forked child hangs in torch's threads.
    theirs, ours = context.Pipe(duplex=False)
    with theirs, ProcessPoolExecutor(count, context, lifeline.hold, (theirs,)) as pool, ours:
        try:
            yield Processes(pool, count, recipe)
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

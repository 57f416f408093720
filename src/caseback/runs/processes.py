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
from caseback.network import loading
from caseback.runs import lifeline, worker
from caseback.runs.capturing import Attempt
from caseback.runs.local import has_room_for_twins
from caseback.runs.progress import log
from caseback.runs.request import LoadOptions
from caseback.runs.sharing import Sharing, received, recipe_for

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

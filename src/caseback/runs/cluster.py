"""A client of a Dask scheduler: the user's own, or one that is started for this run on this machine."""

import gc
import logging
import os
import signal
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from multiprocessing import resource_tracker
from unittest.mock import patch

import dask
import psutil
from distributed import Client, LocalCluster
from distributed.gc import disable_gc_diagnosis
from threadpoolctl import threadpool_limits

from caseback.errors import CasebackError, first_line
from caseback.inputs import arguments
from caseback.inputs.scratch import private_folder

# A shard carries the captures that it builds on. Scattered instead, they would be lost with a worker.
_LARGE_TASKS = {"distributed.admin.large-graph-warning-threshold": "1 TB"}
_LOCAL: dict[str, object] = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.worker-ttl": None,  # A laptop may sleep.
    "distributed.scheduler.worker-saturation": 1.0,  # A shard waits for whichever worker is free first.
    "distributed.scheduler.work-stealing-interval": "100ms",
    "distributed.worker.profile.enabled": False,  # This and the next two only feed a dashboard.
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "1 minute",
    "distributed.nanny.pre-spawn-environ": {},  # Dask's setting of the allocator slows torch.
}
_THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@contextmanager
def connected(address: str) -> Iterator[Client]:
    """To the scheduler at `address`."""
    if isinstance(address, int) or address == "":  # Dask would start a cluster of its own.
        raise arguments.wrong("cluster", address, "the address of a Dask scheduler")
    try:
        client = Client(address, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise CasebackError(
            f"Cannot reach a Dask scheduler at {address!r}: {first_line(error)}. "
            "Start one with `dask scheduler`, and give the address that it prints."
        ) from error
    with client, client.as_current(), dask.config.set(_LARGE_TASKS):
        try:
            yield client
        except (CancelledError, OSError) as error:
            raise CasebackError(
                f"The cluster at {address!r} was lost: {first_line(error)}. "
                "Run the same command: finished work is kept."
            ) from error


@contextmanager
def started(count: int, threads: int) -> Iterator[Client]:
    """To `count` new workers, named 0 and up. Dask ends them with this process, however that ends.

    A scheduler runs any code that it is sent, so this one admits only the holders of a key made for the run.
    """
    with (
        private_folder() as scratch,
        dask.config.set(_LOCAL | _LARGE_TASKS | {"temporary-directory": str(scratch)}),
        patch.dict(os.environ, dict.fromkeys(_THREAD_LIMITS, str(threads))),  # It undoes Dask's changes too.
        _local_cluster(count) as cluster,
        Client(cluster, set_as_default=False) as client,
        client.as_current(),
        threadpool_limits(1, "blas"),  # The workers have every core, so threads here would spin as they wait.
    ):
        client.run(gc.set_threshold, *gc.get_threshold())
        disable_gc_diagnosis()  # Its callback would swallow a Ctrl-C that comes during a collection.
        try:
            yield client
        finally:  # They hold nothing of value, and Dask would wait for their shards.
            for nanny in cluster.workers.values():
                nanny.close_gracefully()
                with suppress(psutil.Error):
                    nanny.pid and psutil.Process(nanny.pid).kill()


def _local_cluster(count: int) -> LocalCluster:
    # Ctrl-C is for the run to answer, and not its workers.
    if can_mask := hasattr(signal, "pthread_sigmask"):
        resource_tracker.ensure_running()  # Starting it lifts the mask.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return LocalCluster(
            n_workers=count,
            threads_per_worker=1,
            memory_limit=0,  # With no limit, nothing is spilled to the disk.
            host="127.0.0.1",
            security=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=logging.CRITICAL + 1,
        )
    except RuntimeError as error:
        raise CasebackError(
            f"The workers did not start ({first_line(error)}). A script that asks for several must keep its "
            'work under `if __name__ == "__main__":`. Or else give --workers 1.'
        ) from error
    finally:
        if can_mask:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

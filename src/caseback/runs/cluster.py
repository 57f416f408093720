"""Capturing on the workers of a Dask scheduler."""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

from caseback.errors import CasebackError, first_line
from caseback.inputs import arguments
from caseback.runs import progress, worker
from caseback.runs.capturing import Attempt, NotCaptured
from caseback.runs.request import LoadOptions
from caseback.runs.sharing import Sharing, received, recipe_for

try:
    import dask
    from distributed import Client, Future, KilledWorker, wait
except ImportError as error:
    raise CasebackError("A cluster needs Dask. In Caseback's folder: pip install '.[cluster]'") from error

_DIED = "killed every worker that took it. Give the workers more memory, and run the same command."
# A shard carries the captures that it builds on. Scattered instead, they would be lost with a worker.
_CONFIG = {"distributed.admin.large-graph-warning-threshold": "1 TB"}


class Cluster(Sharing):
    """The first worker to be free describes the model."""

    def __init__(self, client: Client, recipe: worker.Recipe) -> None:
        self.client, self.recipe = client, recipe
        try:
            self.profile = received(self.submit(worker.profile, (recipe,), "profile", 0))
        except KilledWorker as error:
            raise CasebackError(f"Loading {recipe.name!r} {_DIED}") from error

    def handed_over(self, text: Path) -> worker.Text:
        """The workers may be on other machines."""
        return worker.Text(text.name, text.read_bytes())

    def submit(self, task: Callable, arguments: tuple, name: str, priority: float) -> Future:
        """Dask's dashboard shows the task under `name`."""
        key = f"{name}-{uuid4().hex}"
        return self.client.submit(worker.with_warnings, task, *arguments, key=key, priority=priority)

    def next_ended(self, running: Collection[Future]) -> tuple[Future, Attempt]:
        """Dask has tried a shard on several workers before it gives up."""
        ended = wait([*running], return_when="FIRST_COMPLETED").done.pop()
        try:
            return ended, received(ended)
        except KilledWorker:
            return ended, Attempt(NotCaptured("failed", f"It {_DIED}"))


@contextmanager
def connected(address: str, model: Any, options: LoadOptions, shown: bool) -> Iterator[Cluster]:
    """The cluster at `address`, whose workers drop the model afterwards. `shown` allows messages."""
    recipe = recipe_for(model, options)
    if isinstance(address, int) or address == "":  # Dask would start a cluster of its own.
        raise arguments.wrong("cluster", address, "the address of a Dask scheduler")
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

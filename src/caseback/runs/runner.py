"""Running a plan on a model."""

import os
from typing import TYPE_CHECKING, Any

from caseback.errors import CasebackError
from caseback.inputs import arguments
from caseback.inputs.plans import PlanSource
from caseback.planning.catalogue import Asked
from caseback.runs.progress import is_watched, log, narrating
from caseback.runs.request import checked_workers, refuse_what_cannot_run, requested
from caseback.store import replacing
from caseback.store.folder import Folder

if TYPE_CHECKING:
    from caseback.report.saved import Run


def run(
    model: Any,
    studies: Asked = None,
    out: str | os.PathLike | None = None,
    *,
    quick: bool = False,
    seed: int = 0,
    plan: PlanSource | None = None,
    registration: str | os.PathLike | None = None,
    text: str | os.PathLike | None = None,
    progress: bool = True,
    cluster: str | None = None,
    workers: int | None = 1,
    **options: Any,
) -> "Run":
    """Run studies or suites (by default, all) and write the findings and the page to the folder `out`.

    `model` is a Model, or anything that `caseback.load` takes, with its keywords. A large one that is given
    by name leaves memory before its twin is built. Captures already in `out` are reused if their inputs are
    unchanged. A study that raises is recorded in `Run.failed`, and the others go on. A finished run in `out`
    stands until this one is whole.

    `plan` is a plan file, or the same tables as a dict. `text` is a file of ordinary text. Each file that a
    study declares is a keyword too, named as its flag in `caseback run --help`.
    `cluster` is the address of a Dask scheduler, whose workers then load the model and do the capturing.
    Or else `workers` processes of this machine do; None chooses how many, as the command does. A script that
    asks for several must keep its work under `if __name__ == "__main__":`.
    """
    if out is None:
        raise CasebackError("A run needs a folder to write to: pass out=.")
    folder, progress = Folder(arguments.path(out, "out")), arguments.switch(progress, "progress")
    workers = checked_workers(workers, cluster)
    if replacing.is_being_replaced(folder):
        with folder.locked():
            replacing.finish_replacing(folder)
    earlier = folder.earlier_run()
    given, earlier_plan = (
        {"text": text, "registration": registration, **options},
        earlier.plan if earlier else None,
    )
    with requested(studies, plan, quick, seed, given, earlier_plan) as request, narrating(progress):
        refuse_what_cannot_run(request.studies, request.plan)
        # In a log, a model that cannot be loaded must leave one line, which is its error.
        if isinstance(model, str | os.PathLike) and is_watched():
            log.info(f"Loading {os.fspath(model)}.")
        from caseback.runs.making import make  # Importing torch takes seconds, which no mistake should cost.

        return make(model, request, folder, cluster, workers, progress)

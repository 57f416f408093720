"""Running a plan on a model."""

import os
from typing import TYPE_CHECKING, Any

from caseback.errors import CasebackError
from caseback.inputs import arguments
from caseback.inputs.plans import PlanSource
from caseback.model.progress import screen
from caseback.planning.catalogue import Asked
from caseback.runs.progress import log, narrating
from caseback.runs.request import refuse_what_cannot_run, requested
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
    base: Any = None,
    progress: bool = True,
    cluster: str | None = None,
    workers: int | None = 1,
    **options: Any,
) -> "Run":
    """Run studies, suites or claims of your own, and write the findings and the page to the folder `out`.

    `model` is a Model, or anything that `caseback.load` takes, with its keywords. `base` is the model that it
    was tuned from, for a study that compares the two; an adapter's own is the default. A large model that is
    given by name makes way for the next. Captures already in `out` are reused if their inputs are unchanged,
    and a finished run there stands until this one is whole. An installed study that raises is recorded in
    `Run.failed`, and the others go on. An error in a claim of your own is raised.

    `plan` is a plan file, or the same tables as a dict. `registration` is a file from `caseback.register`.
    `text` is a file of ordinary text. Each file that a study declares is a keyword too, named as its flag.
    `cluster` is the address of a Dask scheduler, whose workers then load the model and do the capturing.
    Or else `workers` processes of this machine do; None chooses how many, as the command does. A script that
    asks for several must keep its work under `if __name__ == "__main__":`.
    """
    if out is None:
        raise CasebackError("A run needs a folder to write to: pass out=.")
    folder = Folder(arguments.path(out, "out"))
    earlier_plan = earlier.plan if (earlier := folder.earlier_run()) else None
    options |= {"quick": quick, "seed": seed, "plan": plan, "registration": registration, "text": text}
    options |= {"base": base, "progress": progress, "cluster": cluster, "workers": workers}
    with requested(studies, earlier_plan, **options) as request, narrating(request.progress):
        refuse_what_cannot_run(request.studies, request.plan)
        # In a log, a model that cannot be loaded must leave one line, which is its error.
        if isinstance(model, str | os.PathLike) and screen():
            log.info(f"Loading {os.fspath(model)}.")
        from caseback.runs.making import make  # Importing torch takes seconds, which no mistake should cost.

        return make(model, request, folder)

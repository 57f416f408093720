"""Freezing a plan before it is run. See docs/registering.md."""

import os
import subprocess
from datetime import UTC, datetime
from pathlib import Path

from caseback.claims.plan import Frozen, Registration
from caseback.errors import CasebackError
from caseback.inputs import arguments
from caseback.inputs.files import noting_fallbacks
from caseback.inputs.plans import PlanFile, read_plan, registration_path
from caseback.inputs.writing import write_atomically
from caseback.planning import catalogue


def register(plan: str | os.PathLike) -> Registration:
    """Write PLAN.registered.json beside the plan. An earlier registration is never replaced."""
    path = arguments.path(plan, "plan")
    with noting_fallbacks():  # Each file is read twice, and is warned of once.
        written = read_plan(path)
        if earlier := written.registration:
            if not _is_as_registered(written, earlier):
                raise CasebackError(
                    f"{path} has changed since it was registered on {earlier.date[:10]}. Run it as it is: "
                    "the changes are shown as exploratory; or copy it to a new name and register that."
                )
            return earlier
        full, quick = (catalogue.as_written(None, written, quick) for quick in (False, True))
    frozen = Frozen(
        # Which rows of a file were blank or repeated is no part of what is predicted.
        studies={name: study.model_copy(update={"left_out": []}) for name, study in full.items()},
        quick={name: study.settings for name, study in quick.items()},
    )
    date = datetime.now(UTC).isoformat(timespec="seconds")
    done = Registration(
        format=written.format, hash=frozen.digest, date=date, commit=_commit(path.parent), frozen=frozen
    )
    write_atomically(
        registration_path(path), (done.model_dump_json(indent=1, exclude_defaults=True) + "\n").encode()
    )
    return done


def _is_as_registered(written: PlanFile, registration: Registration) -> bool:
    """Judged by claims and not by the hash, which a setting that a later release adds would change."""
    for quick in (False, True):
        plan = catalogue.make_plan(quick=quick, plan=written)
        claims = [claim for study in plan.studies.values() for claim in study.claims.values()]
        same_studies = plan.studies.keys() == registration.frozen.studies.keys()
        if plan.not_run or not same_studies or not all(claim.registered for claim in claims):
            return False
    return True


def _commit(folder: Path) -> str | None:
    """What is checked out in the repository that holds `folder`, if there is one."""
    command = ["git", "rev-parse", "--verify", "HEAD"]
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None

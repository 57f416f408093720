"""Freezing a plan before it is run. See docs/registering.md."""

import os
import subprocess
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from caseback.claims.plan import Frozen, Registration
from caseback.errors import CasebackError
from caseback.hashing import digest_json
from caseback.inputs import arguments
from caseback.inputs.files import noting_fallbacks
from caseback.inputs.plans import PlanFile, read_plan, read_registration, registration_path
from caseback.inputs.writing import write_atomically
from caseback.planning import catalogue
from caseback.records import FORMAT, as_json
from caseback.studies.study import Study


def register(
    plan: str | os.PathLike | Study | Iterable[Study], out: str | os.PathLike | None = None
) -> Registration:
    """Freeze a plan file, or claims of your own with their code, in the file `out`.

    For a plan file, `out` is by default PLAN.registered.json, where a run finds it. Give any other to a run
    as `registration=`. An earlier registration is never replaced.
    """
    with noting_fallbacks():  # Each file is read twice, and is warned of once.
        if isinstance(plan, str | os.PathLike):
            written = read_plan(source := arguments.path(plan, "plan"))
            studies, named = catalogue.chosen_by(None, written), str(source)
            path = registration_path(source) if out is None else arguments.path(out, "out")
        elif out is None:
            raise CasebackError('Name the file to write, as in caseback.register(claim, "claim.json").')
        else:
            studies, written, path = catalogue.select(plan), PlanFile(), arguments.path(out, "out")
            named = ", ".join(studies)
        if path.exists():
            earlier = read_registration(path)
            if changes := _changes(studies.values(), replace(written, registration=earlier)):
                raise CasebackError(
                    f"{named} has changed since it was registered on {earlier.date[:10]}. {changes[0]} "
                    "Run it as it is: the changes are shown as exploratory; or register it under a new name."
                )
            return earlier
        full, quick = (catalogue.as_written(studies, written, quick) for quick in (False, True))
    frozen = Frozen(
        # Which rows of a file were blank or repeated is no part of what is predicted.
        studies={name: study.model_copy(update={"left_out": []}) for name, study in full.items()},
        quick={name: study.settings for name, study in quick.items()},
    ).model_dump(mode="json", exclude_defaults=True)
    date = datetime.now(UTC).isoformat(timespec="seconds")
    done = Registration(
        format=FORMAT, hash=digest_json(frozen), date=date, commit=_commit(path.parent), frozen=frozen
    )
    write_atomically(path, as_json(done))
    return done


def _changes(studies: Iterable[Study], written: PlanFile) -> list[str]:
    """Judged by claims and not by the hash, which a setting that a later release adds would change."""
    assert written.registration
    changes = []
    for quick in (False, True):
        plan = catalogue.make_plan(studies, quick=quick, plan=written)
        changes += [c.change for study in plan.studies.values() for c in study.claims.values() if c.change]
        if plan.not_run or plan.studies.keys() != written.registration.fixed.studies.keys():
            changes.append("It has other claims.")
    return changes


def _commit(folder: Path) -> str | None:
    """What is checked out in the repository that holds `folder`, if there is one."""
    command = ["git", "rev-parse", "--verify", "HEAD"]
    try:
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None

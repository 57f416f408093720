"""One plan on several models or revisions, such as the checkpoints of a training run."""

import os
import re
import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from caseback.errors import CasebackError
from caseback.inputs import arguments
from caseback.planning.catalogue import Asked
from caseback.report.comparison import COMPARISON, MOST_RUNS, Comparison
from caseback.runs import progress
from caseback.runs.request import refuse_what_cannot_run, requested
from caseback.runs.runner import run
from caseback.store.folder import HARMLESS, MANIFEST, Folder


class _Named(NamedTuple):
    name: str
    revision: str | None


def run_series(
    models: Sequence[str], revisions: Sequence[str | None], out: Path, studies: Asked = None, **options: Any
) -> tuple[Comparison, Path]:
    """Each model at each revision, in a folder of its own under `out`, and then the page of them all."""
    out = arguments.path(out, "out")
    sources = [_Named(model, revision) for model in models for revision in revisions]
    if len(sources) > MOST_RUNS:
        raise CasebackError(f"A comparison takes at most {MOST_RUNS} runs, not {len(sources)}. Give fewer.")
    folders = [out / name for name in _folder_names(sources)]
    _check_folders(out, folders)
    # Each run will give the warnings itself.
    with warnings.catch_warnings(action="ignore"), requested(studies, None, **options) as request:
        refuse_what_cannot_run(request.studies, request.plan)
    if not request.cluster:  # A misspelt name must not cost the hours of the runs before it.
        from caseback.network.source import Source  # It imports torch, so all else is checked first.

        for source in sources:
            Source(source.name, source.revision, options.get("trust_remote_code", False)).config()
    runs = []
    for number, (source, folder) in enumerate(zip(sources, folders, strict=True), 1):
        progress.say(f"Model {number} of {len(sources)}: {folder.name}", request.progress)
        runs.append(run(source.name, studies, folder, revision=source.revision, **options))
    compared = Comparison(runs)
    return compared, compared.write(out / COMPARISON)


def _folder_names(sources: list[_Named]) -> list[str]:
    """The last part of each name, and all of it where two would be alike."""

    def named(source: _Named, parts: slice) -> str:
        name = "_".join(Path(os.path.normpath(source.name)).parts[parts])
        name += f"@{source.revision}" if source.revision else ""
        return re.sub(r"[^\w.@-]+", "_", name).lstrip("._") or "model"

    short = [named(source, slice(-1, None)) for source in sources]
    counts = Counter(name.casefold() for name in short)  # Some file systems ignore case.
    names = [
        name if counts[name.casefold()] == 1 else named(source, slice(None))
        for name, source in zip(short, sources, strict=True)
    ]
    ((name, times),) = Counter(name.casefold() for name in names).most_common(1)
    if times > 1:
        raise CasebackError(f"{times} of the runs would share the folder {name!r}. Give each model once.")
    return names


def _check_folders(out: Path, folders: list[Path]) -> None:
    if out.exists() and not out.is_dir():
        raise CasebackError(f"{out} is a file. Give --out a new or empty folder.")
    ours = HARMLESS | {COMPARISON, f".{COMPARISON}.partial"} | {folder.name for folder in folders}
    for entry in sorted(out.glob("*")):
        if entry.name not in ours and not (entry / MANIFEST).is_file():
            raise CasebackError(
                f"{out} holds {entry.name!r}, which is not a run's folder. Give --out a new or empty folder."
            )
    for folder in folders:
        Folder(folder).earlier_run()

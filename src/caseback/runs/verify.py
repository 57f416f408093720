"""Checking a run folder against itself: hashes first, then every number, recomputed."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from caseback.hashing import digest
from caseback.report.analysis import analyse_run, collected
from caseback.report.page import builder_digest, embedded_findings, page_of
from caseback.report.report import Report
from caseback.report.rows import rows_of
from caseback.store.folder import FINDINGS, MANIFEST, PAGE, DamagedRunError, Folder
from caseback.store.manifest import Findings, Manifest


@dataclass
class Verification:
    """True if nothing is wrong. `checked` says what was shown; each problem names what changed."""

    checked: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return not self.problems

    @contextmanager
    def noting_damage(self) -> Iterator[None]:
        """Note a damaged file as a problem, and go on."""
        try:
            yield
        except DamagedRunError as error:
            self.problems.append(str(error))


def verify(path: str | os.PathLike) -> Verification:
    """Check every hash, recompute every finding from the captures, and compare them with the page."""
    folder, result = Folder(Path(path)), Verification()
    with result.noting_damage():
        manifest = folder.manifest()
        if manifest.plan.digest != manifest.plan_hash:
            result.problems.append(f"The plan in {MANIFEST} has changed: it does not match its hash.")
        for name, record in manifest.captures.items():
            with result.noting_damage():
                folder.capture_bytes(name, record)
        if result:
            result.checked.append(f"The plan and {len(manifest.captures)} captures match their hashes.")
            _check_results(folder, manifest, result)
    return result


def _check_results(folder: Folder, manifest: Manifest, result: Verification) -> None:
    if manifest.published is None:
        raise DamagedRunError("The run is unfinished: it has no page yet. Run the same command to finish it.")
    outcomes = analyse_run(folder, manifest)
    recomputed, page = collected(outcomes), folder.read(PAGE)
    for name, expected in ((FINDINGS, manifest.published.findings), (PAGE, manifest.published.page)):
        if digest(folder.read(name)) != expected:
            result.problems.append(f"{name} has changed since it was written.")
    result.problems += _differences(FINDINGS, folder.findings(), recomputed)
    result.problems += _differences(PAGE, embedded_findings(page), recomputed)
    if not result:
        return
    result.checked.append(
        f"{len(recomputed.findings)} findings, recomputed, equal {FINDINGS} and the page's."
    )
    if builder_digest(outcomes) != manifest.published.builder:
        result.checked.append("Another version built the page, so its prose and figures were not rebuilt.")
    elif _unembedded(page_of(Report(manifest, outcomes, rows_of(folder, manifest))).encode()) == _unembedded(
        page
    ):
        result.checked.append("The page, rebuilt, is the same in every word and figure.")
    else:
        result.problems.append(f"{PAGE} is not the page that these captures give.")


def _unembedded(page: bytes) -> list[bytes]:
    """The page without its findings, whose last digits may differ from one machine to another."""
    return [line for line in page.splitlines() if embedded_findings(line) is None]


def _differences(where: str, saved: Findings | None, recomputed: Findings) -> Iterator[str]:
    if saved is None:
        yield f"{where} holds no findings."
        return
    ours, theirs = ({f.id: f.model_dump() for f in side.findings} for side in (recomputed, saved))
    for id in ours | theirs:
        if id not in ours or id not in theirs:
            yield f"{where} {'lacks' if id in ours else 'has an extra finding,'} {id}."
            continue
        if theirs[id]["rule"] == "estimate" and theirs[id]["statistic"] is None:  # Format 1 did not save it.
            del ours[id]["statistic"]
        if changed := [name for name, value in ours[id].items() if not _same(value, theirs[id][name])]:
            yield f"In {where}, {id} differs from its captures in: {', '.join(changed)}."


def _same(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-6, abs_tol=1e-9)
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(_same(ours[name], theirs[name]) for name in ours)
    if isinstance(ours, tuple) and isinstance(theirs, tuple):
        return all(map(_same, ours, theirs))
    return ours == theirs

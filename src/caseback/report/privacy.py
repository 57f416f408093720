"""What a page or an export leaves out, since it is sent to others: a user's text, and their folders."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import PureWindowsPath

import pandas as pd
import xarray as xr

from caseback.claims.plan import Plan, StudyPlan
from caseback.errors import without_folders, without_home
from caseback.store.manifest import Manifest
from caseback.store.prompts import text_variables
from caseback.store.setup import reads_users_text
from caseback.studies.study import Wording

_QUOTED_WORD = re.compile(r" If “.*” is not what you wrote.*")  # of a file that is not UTF-8
_QUOTED_PASSAGE = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.){24,}'|"(?:[^"\\]|\\.){24,}")(?!\w)""")


def shown_name(model: str) -> str:
    """A model's name. Of an absolute path, that is the last part, or else the way from the home folder."""
    path = PureWindowsPath(name := without_home(model))  # It reads either kind of slash.
    return path.name or name if path.root else name


def shown_manifest(manifest: Manifest) -> Manifest:
    """The manifest as a page may quote it."""

    def fallbacks(reasons: list[str]) -> list[str]:
        return [_QUOTED_WORD.sub("", without_folders(why)) for why in reasons]

    model = {"name": shown_name(manifest.model.name), "fallbacks": fallbacks(manifest.model.fallbacks)}
    changes = {
        "model": manifest.model.model_copy(update=model),
        "base": manifest.base and manifest.base.model_copy(update={"name": shown_name(manifest.base.name)}),
        "fallbacks": {study: fallbacks(reasons) for study, reasons in manifest.fallbacks.items()},
        "captures": {
            name: record.model_copy(update={"fallbacks": fallbacks(record.fallbacks)})
            for name, record in manifest.captures.items()
        },
    }
    return manifest.model_copy(update=changes)


def has_something_to_hide(manifest: Manifest) -> bool:
    """Whether a page of this run must leave anything out."""
    return any(map(reads_users_text, manifest.plan.studies.values())) or shown_manifest(manifest) != manifest


def shown_error(plan: Plan, study: str, error: str) -> str:
    """Why a study failed. An error may quote the prompt at which it arose."""
    error = without_folders(error)
    read = (plan.studies[name] for name in (*plan.studies[study].needs, study))
    return _QUOTED_PASSAGE.sub("'…'", error) if any(map(reads_users_text, read)) else error


def shown_capture(plan: StudyPlan, capture: xr.Dataset, wording: Wording) -> xr.Dataset:
    """The capture with numbers for its passages of a user's text, and only measurements beside them."""
    passages = dict(_passages(plan, capture, wording.quotable))
    axes = {capture[name].dims[0] for name in passages}
    # Whole numbers may be token ids, and strings may be tokens.
    telling = [n for n, v in capture.variables.items() if axes & set(v.dims) and v.dtype.kind not in "fb"]
    labels = {name: (capture[name].dims, numbered) for name, numbered in passages.items()}
    return capture.drop_vars(telling).assign(labels)


def stand_ins(
    plan: Plan, captures: Mapping[str, xr.Dataset], reader: str, wording: Wording
) -> dict[str, str]:
    """For each passage of a user's text in the captures that the study `reader` has, its label."""
    return {
        text: label
        for study, capture in captures.items()
        if study in plan.studies
        for name, numbered in _passages(
            plan.studies[study], capture, wording.quotable if study == reader else ()
        )
        for text, label in zip(capture[name].values, numbered, strict=True)
    }


def shown_table(frame: pd.DataFrame, stand_ins: Mapping[str, str]) -> pd.DataFrame:
    """A table that a study made from its captures. If it lists passages, it loses their token ids too."""
    listing = [name for name, cells in frame.items() if stand_ins and cells.isin(stand_ins).any()]
    if not listing:
        return frame
    frame = frame.drop(columns=[name for name in frame if str(name).endswith("_ids")]).copy()
    for name in listing:
        frame[name] = [stand_ins.get(cell, cell) for cell in frame[name]]
    return frame


def _passages(
    plan: StudyPlan, capture: xr.Dataset, quotable: Collection[str]
) -> Iterator[tuple[str, list[str]]]:
    """Each variable that may hold a user's text, with a label for each of its passages."""
    if not reads_users_text(plan):
        return
    for name, texts in text_variables(capture).items():
        if (stem := name.removesuffix("_text")) not in quotable:
            numbered = enumerate(texts.values, 1)
            yield name, [t if re.fullmatch(r"window \d+", t) else f"{stem} {n}" for n, t in numbered]

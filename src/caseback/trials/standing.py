"""Edits that are in force in a model. They join every trial, and the runs from which its patches copy."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice

import numpy as np

from caseback.trials.edits import Edit, Patch, Replace, Rotate, SetCoordinates
from caseback.trials.places import Prompt, Site
from caseback.trials.reads import Activation
from caseback.trials.trial import Result, Trial

Run = Callable[[Iterable[Trial]], Iterator[Result]]
TRIALS_AT_ONCE = 128  # What their patches copy is read in one go, and held until they have run.
_Place = tuple[Site, tuple[int, ...]]


@dataclass(frozen=True)
class _Continued(Prompt):
    asked: Prompt = field(kw_only=True, hash=False)


def continued(prompt: Prompt, ids: tuple[int, ...]) -> Prompt:
    """`prompt` and then `ids`, as one. An edit that is in force still counts from the end of `prompt`."""
    if not ids:
        return prompt
    return _Continued(prompt.text, prompt.ids + ids, prompt.spans, pieces=prompt.pieces, asked=_asked(prompt))


def run_under(run: Run, standing: Sequence[Edit], trials: Iterable[Trial]) -> Iterator[Result]:
    """The results of `trials` in the model of `run`, with the `standing` edits in force."""
    if not standing:
        return run(trials)
    settled = with_values(partial(run_under, run, standing), trials)
    return run(with_standing(trial, standing) for trial in settled)


def with_standing(trial: Trial, standing: Sequence[Edit]) -> Trial:
    """`trial`, with the `standing` edits before its own. A slice that lies past its end changes nothing."""
    asked, placed = _asked(trial.prompt), []
    for edit in standing:
        positions = asked.locate(edit.positions, len(trial.ids) - len(asked.ids))
        if positions or not isinstance(edit.positions, slice):
            placed.append(edit if asked is trial.prompt else _moved(edit, positions))
    return replace(trial, edits=(*placed, *trial.edits))


def with_values(run: Run, trials: Iterable[Trial], in_prompt: bool = False) -> Iterator[Trial]:
    """`trials`, in which each edit that copies from another run holds the values that `run` gives there.

    With `in_prompt`, an edit that reaches a trial's continuation is left as it is.
    """
    waiting = iter(trials)
    while some := list(islice(waiting, TRIALS_AT_ONCE)):
        needs = [[_need(trial, edit, in_prompt) for edit in trial.edits] for trial in some]
        places: dict[Prompt, dict[_Place, None]] = defaultdict(dict)
        for source, place in (need for of_trial in needs for need in of_trial if need):
            places[source][place] = None
        reading = [Trial(source, [Activation(*place) for place in read]) for source, read in places.items()]
        held = {
            (source, place): values
            for (source, read), result in zip(places.items(), run(reading) if reading else (), strict=True)
            for place, values in zip(read, result, strict=True)
        }
        made: dict[tuple, Edit] = {}  # Trials share their work only if they hold the very same edits.
        for trial, of_trial in zip(some, needs, strict=True):
            keys = list(zip(trial.edits, of_trial, strict=True))
            made |= {(e, need): _holding(e, held[need]) for e, need in keys if need and (e, need) not in made}
            yield replace(trial, edits=[made.get(key, key[0]) for key in keys])


def _asked(prompt: Prompt) -> Prompt:
    return prompt.asked if isinstance(prompt, _Continued) else prompt


def _moved(edit: Edit, positions: list[int]) -> Edit:
    if isinstance(edit, Patch) and edit.source_positions is None:
        edit = replace(edit, source_positions=edit.positions)
    return replace(edit, positions=positions)


def _need(trial: Trial, edit: Edit, in_prompt: bool) -> tuple[Prompt, _Place] | None:
    """The run from which `edit` copies, and the place in it."""
    if not (donor := trial.donor(edit)) or not donor.positions:
        return None
    if in_prompt and max(trial.locate(edit.positions)) >= len(trial.prompt.ids):
        return None
    source = edit.source if isinstance(edit, Patch) else continued(trial.prompt, trial.continuation)
    return source, (edit.site, tuple(donor.positions))


def _holding(edit: Edit, values: np.ndarray) -> Edit:
    if not isinstance(edit, Rotate):
        return Replace(edit.site, edit.positions, values)
    cos, sin = math.cos(edit.angle), math.sin(edit.angle)
    turned = edit.plane.coordinates(values) @ np.array([[cos, sin], [-sin, cos]])
    return SetCoordinates(edit.site, edit.positions, edit.plane, turned)

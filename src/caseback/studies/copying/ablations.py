"""The losses without each set of heads, on repeats and on ordinary text."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from caseback.methods.replacements import Constant, pooled_means
from caseback.methods.scored import AFTER_FIRST, predicting
from caseback.model.model import Model
from caseback.store.parts import Parts
from caseback.trials import Positions, Prompt, Site, Trial

SEQUENCES_IN_A_PART, WINDOWS_IN_A_PART = 3, 10


def on_repeats(
    model: Model,
    parts: Parts,
    sets: np.ndarray,
    tested: list[Prompt],
    scored: list[int],
    others: list[Prompt],
) -> np.ndarray:
    """[sequence, 1 + set]: the loss on the `scored` tokens intact, and then without each of the `sets`.

    Heads are ablated only in the second pass, so every set shares the first. Means are those of `others`.
    """
    means = _means(model, sets, others, slice(scored[0] - 1, None))

    def losses(some: list[Prompt]) -> np.ndarray:
        cut = [Prompt(prompt.text, prompt.ids[: scored[-1] + 1]) for prompt in some]
        places = [position - 1 for position in scored]
        return _losses(model, [_ablated(predicting(p, scored), sets, means(), places) for p in cut])

    return parts.rows(losses, tested, SEQUENCES_IN_A_PART)


def on_text(
    model: Model,
    parts: Parts,
    sets: np.ndarray,
    windows: list[Prompt],
    own_set: np.ndarray,
    others: list[Prompt],
) -> np.ndarray:
    """[window, 3]: the loss intact, without the top heads, and without the window's `own_set` [window]."""
    means, places = _means(model, sets, others, AFTER_FIRST), list(range(1, len(windows[0].ids)))

    def losses(some: list[tuple[Prompt, int]]) -> np.ndarray:
        return _losses(model, [_ablated(predicting(p), sets[[0, n]], means(), places) for p, n in some])

    return parts.rows(losses, list(zip(windows, own_set, strict=True)), WINDOWS_IN_A_PART)


def _means(model: Model, sets: np.ndarray, prompts: list[Prompt], at: Positions) -> Callable[[], Constant]:
    """They are taken once, and only if some part is still to be made."""
    wholes = [Site("head", block) for block in np.unique(sets[..., 0]).tolist()]
    return cache(lambda: pooled_means(model, wholes, prompts, at))


def _ablated(trial: Trial, sets: np.ndarray, means: Constant, places: list[int]) -> list[Trial]:
    """The intact `trial`, and then one for each set."""
    edits = [[means.edit(Site("head", *head), 0, trial, places) for head in heads] for heads in sets.tolist()]
    return [trial, *(replace(trial, edits=of_set) for of_set in edits)]


def _losses(model: Model, rows: Sequence[list[Trial]]) -> np.ndarray:
    results = model.run([trial for row in rows for trial in row])
    return np.reshape([-logprobs.mean(dtype=float) for (logprobs,) in results], (len(rows), -1))

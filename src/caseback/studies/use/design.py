"""Which prompts are edited, where, how and towards what. It needs no model."""

from typing import Any

import numpy as np
import pandas as pd

from caseback.clocks.hands import Hands
from caseback.maths import schedules

# For each test, the edit that it judges, and then those that are shown beside it.
EDITS = {
    "span": ["span", "span matched", "span random", "rest"],
    "circle": ["circle", "circle matched", "circle shuffled", "circle random", "held", "held matched"],
    "midturn": ["circle", "circle matched", "circle shuffled", "held", "held matched"],
    "curve": ["span", "span matched", "circle", "circle matched", "held"],
}
NAMES = {
    "span": "swap in the span",
    "span matched": "random subspace, matched",
    "span random": "random subspace",
    "rest": "swap all but the circle",
    "circle": "rotate the circle",
    "circle matched": "random plane, matched",
    "circle shuffled": "shuffled labels, matched",
    "circle random": "random plane",
    "held": "rotate and hold",
    "held matched": "random plane, matched and held",
}


def passing_prompts(hands: Hands, accuracy: float) -> pd.DataFrame:
    """The plain and singly shifted prompts of the kinds that are answered so well, in whole templates."""
    kinds = [steps for steps in ("0", *hands.singles) if hands.accuracy[steps] >= accuracy]
    table = pd.concat([hands.face.table, hands.table.drop(columns="second_only")])
    return table[table.steps.isin(kinds)].sort_values(["format", "draw"], kind="stable", ignore_index=True)


def midturn_depth(hands: Hands, kinds: list[str], judged: int) -> int | None:
    rows = hands.rows_with_fraction(kinds)
    depths = [depth for depth in hands.face.depths if depth <= judged]
    if not len(rows):
        return None
    index = schedules.halfway(np.angle(hands.moves[rows][:, depths]), hands.ideals[rows])
    return None if index is None else depths[index]


def trials(
    hands: Hands, prompts: pd.DataFrame, settings: dict[str, Any], rng: np.random.Generator
) -> pd.DataFrame:
    """A row for each trial, in the order of `prompts`: its row there, test, edit, depth and k.

    The answer is pushed k steps on. Only prompts that are answered are edited, so no target is what the
    model says anyway. An edit and its controls get the same prompts and the same k.
    """
    judged, answered = hands.face.judged(settings["depth"]), prompts.index[prompts.correct]
    rows: list[tuple] = []
    if judged in hands.face.depths:
        middle = midturn_depth(hands, list(prompts.steps.unique()), judged)
        for prompt in answered:
            depths = {"span": judged, "circle": judged}
            if middle is not None and prompts.steps[prompt] != "0":
                depths["midturn"] = middle
            for k in 1 + rng.permutation(hands.count - 1)[: settings["targets"]]:
                rows += [(prompt, test, e, depth, k) for test, depth in depths.items() for e in EDITS[test]]
        for prompt in rng.permutation(answered)[: settings["curve_trials"]]:
            k = rng.integers(1, hands.count)
            rows += [(prompt, "curve", e, depth, k) for depth in hands.face.depths for e in EDITS["curve"]]
    table = pd.DataFrame(rows, columns=["row", "test", "edit", "depth", "k"])
    return table.sort_values("row", kind="stable", ignore_index=True)

"""Which prompts are edited, where, how and towards what. It needs no model."""

import numpy as np
import pandas as pd

from caseback.clocks.cycles import WORDING
from caseback.clocks.hands import Hands
from caseback.clocks.steps import PLAIN
from caseback.inputs.checking import Table
from caseback.maths import schedules
from caseback.studies.use.kinds import EDITS


class Settings(Table):
    """plan.toml says what each is."""

    depth: float
    accuracy: float
    prompts: int | None = None  # Plans of format 1 edit them all.
    targets: int
    curve_trials: int


def passing_prompts(hands: Hands, accuracy: float) -> pd.DataFrame:
    """The plain and singly shifted prompts of the kinds that are answered so well, in whole templates."""
    kinds = [steps for steps in (PLAIN, *hands.singles) if hands.accuracy[steps] >= accuracy]
    table = pd.concat([hands.face.table, hands.table.drop(columns="second_only")])
    return table[table.steps.isin(kinds)].sort_values([*WORDING, "draw"], kind="stable", ignore_index=True)


def midturn_depth(hands: Hands, kinds: list[str], judged: int) -> int | None:
    """Where prompts with these `steps` pass half their ideal turn, if they have by the depth `judged`."""
    rows = hands.rows_with_fraction(kinds)
    depths = [depth for depth in hands.face.depths if depth <= judged]
    if not len(rows):
        return None
    index = schedules.halfway(np.angle(hands.moves[rows][:, depths]), hands.ideals[rows])
    return None if index is None else depths[index]


def trials(hands: Hands, prompts: pd.DataFrame, settings: Settings, rng: np.random.Generator) -> pd.DataFrame:
    """A row for each trial, in the order of `prompts`: its `row` there, `test`, `edit`, `depth` and `k`.

    The answer is pushed k steps on. Only prompts that are answered are edited, so no target is what the
    model says anyway. An edit and its controls get the same prompts and the same k.
    """
    judged, answered = (
        hands.face.judged(settings.depth),
        _sample(prompts[prompts.correct], settings.prompts, rng),
    )
    planned = []
    if judged in hands.face.depths:
        middle = midturn_depth(hands, list(prompts.steps.unique()), judged)
        for row in answered:
            for k in 1 + rng.permutation(hands.count - 1)[: settings.targets]:
                planned += _test("span", row, judged, k) + _test("circle", row, judged, k)
                if middle is not None and prompts.steps[row] != PLAIN:
                    planned += _test("midturn", row, middle, k)
        for row in rng.permutation(answered)[: settings.curve_trials]:
            k = int(rng.integers(1, hands.count))
            for depth in hands.face.depths:
                planned += _test("curve", row, depth, k)
    table = pd.DataFrame(planned, columns=["row", "test", "edit", "depth", "k"])
    return table.sort_values("row", kind="stable", ignore_index=True)


def _sample(prompts: pd.DataFrame, most: int | None, rng: np.random.Generator) -> pd.Index:
    """At `most` so many of each wording's prompts, since more wordings tell more than more prompts do."""
    if most is None:
        return prompts.index
    return prompts.sample(frac=1, random_state=rng).groupby(WORDING).head(most).index.sort_values()


def _test(test: str, row: int, depth: int, k: int) -> list[dict[str, str | int]]:
    return [{"row": row, "test": test, "edit": kind.name, "depth": depth, "k": k} for kind in EDITS[test]]

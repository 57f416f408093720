"""Where each prompt is edited, how and towards what. It needs no model.

Trials come as a table with a row for each: the `row` of its prompt, its `test`, `edit` and `depth`,
the `k` steps by which the answer is pushed, and any Fourier `planes` that are rotated. An edit and its
controls get the same pushes.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from caseback.clocks import selection
from caseback.clocks.cycles import WORDING
from caseback.clocks.hands import Hands
from caseback.clocks.steps import PLAIN
from caseback.studies.use.kinds import DRAWN_OFTEN, EDITS, SHOWN_ONLY, SPAN, Settings
from caseback.studies.use.midturn import Turn
from caseback.studies.use.sample import Sample

_COLUMNS = {"row": int, "test": str, "edit": str, "depth": int, "k": int, "planes": str}
_Trial = tuple[int, str, str, int, int, str]
_LOW_STRIDE = 4


@dataclass(frozen=True)
class Design:
    """One cycle's trials. Each method draws from `rng`, so they are called in the order of the capture."""

    hands: Hands
    settings: Settings
    sample: Sample
    rng: np.random.Generator

    def curves(self) -> pd.DataFrame:
        """A few pushes in each fold, each made at all the `curve_depths`."""
        face, planned = self.hands.face, []
        depths = [depth for depth in curve_depths(face.blocks) if depth in face.depths]
        for row in self._choosing(self.settings.curve_trials):
            for k in self._pushes(row, 1):
                planned += [trial for depth in depths for trial in _test("curve", row, depth, k)]
        return _table(planned)

    def depths(self, curves: pd.DataFrame) -> tuple[int, int]:
        """By fold: where the answer follows the most swaps in the other fold's `curves`, by their `outcome`.

        An edit after the last block would only write the answer itself, so that depth is not a candidate.
        """
        blocks = self.hands.face.blocks
        swaps = curves[(curves.edit == SPAN.name) & (curves.depth < blocks)]

        def scores(choosing: np.ndarray) -> dict[int, float]:
            theirs = swaps[choosing[swaps.row]]
            return (theirs.outcome == "followed").groupby(theirs.depth).mean().to_dict()

        return selection.cross_fitted(self.sample.table, scores, blocks, self.settings.model_dump()).depths

    def single_planes(self, depths: Sequence[int]) -> pd.DataFrame:
        """Each plane rotated alone, in a few prompts of each fold, at the depth of the other."""
        planned = []
        for row in self._choosing(max(self.settings.curve_trials, 2 * self.settings.prompts)):
            depth = depths[1 - self.sample.table.fold[row]]
            for k in self._pushes(row, self.settings.targets):
                for plane in range(1, self.hands.count // 2 + 1):
                    planned += _test("plane", row, depth, k, [plane])
        return _table(planned)

    def ranked(self, single_planes: pd.DataFrame) -> list[list[int]]:
        """By fold: the planes, by the mean `log_probability` that each gives the target in the other fold."""
        folds, ranks = self.sample.table.fold.to_numpy()[single_planes.row], []
        for fold in selection.FOLDS:
            scores = single_planes[folds != fold].groupby("planes").log_probability.mean()
            ranks.append([int(plane) for plane in scores.sort_values(ascending=False, kind="stable").index])
        return ranks

    def judged(self, depths: Sequence[int], ranked: Sequence[list[int]]) -> pd.DataFrame:
        """The claims' trials, in every wording. Each fold has its depth, and its planes, best first."""
        table, planned = self.sample.table, []
        turn, shifted = Turn.of(self.hands, self.settings.accuracy, max(depths)), table.steps != PLAIN
        # With no shift answered the circle's claim is untestable, so one wording serves to illustrate it.
        rotated = shifted.any() | (table[WORDING] == table[WORDING].iloc[0]).all(axis=1)
        for row, fold in table.fold.items():
            depth, planes = depths[fold], ranked[fold]
            for number, k in enumerate(self._pushes(row, self.settings.targets)):
                tests: list[tuple[str, int, list[int]]] = [("span", depth, [])]
                if rotated[row]:
                    tests.append(("circle", depth, []))
                if turn and shifted[row]:
                    tests.append(("midturn", turn.middle, []))
                for count in range(1, len(planes) + 1):
                    if count == math.ceil(len(planes) / 2):
                        tests.append(("harmonics", depth, planes[:count]))
                    elif number == 0:
                        tests.append(("growing", depth, planes[:count]))
                for test, at, some in tests:
                    planned += _test(test, row, at, k, some, self.settings.control_draws, number == 0)
        return _table(planned)

    def _choosing(self, count: int) -> pd.Index:
        """So many rows, in turn from each fold. They are its first, so few sets of examples are run again."""
        place = self.sample.table.groupby("fold").cumcount()
        return place.sort_values(kind="stable").index[:count]

    def _pushes(self, row: int, count: int) -> list[int]:
        return self.rng.permutation(self.sample.pushes(row))[:count].tolist()


def curve_depths(blocks: int) -> list[int]:
    """All of the upper half of the stack, and a few below it, where an edit costs most and does least."""
    return [depth for depth in range(blocks + 1) if 2 * depth >= blocks or depth % _LOW_STRIDE == 0]


def _test(
    test: str, row: int, depth: int, k: int, planes: Iterable[int] = (), draws: int = 1, shown: bool = True
) -> list[_Trial]:
    """With so many `draws` of each claim's controls, and with or without the edits that are only `shown`."""
    named = " ".join(map(str, planes))
    return [
        (row, test, kind.name, depth, k, named)
        for kind in EDITS[test]
        for _ in range(draws if kind in DRAWN_OFTEN else shown or kind not in SHOWN_ONLY)
    ]


def _table(planned: list[_Trial]) -> pd.DataFrame:
    """Typed even when empty, or joining it to another would turn their numbers into objects."""
    return pd.DataFrame(planned, columns=list(_COLUMNS)).astype(_COLUMNS)

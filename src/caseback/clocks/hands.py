"""One cycle's shifted prompts, as hands on its face."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.plan import Criterion
from caseback.clocks import cycles, selection
from caseback.clocks.face import Face
from caseback.clocks.schema import Cycle, cycles_of
from caseback.clocks.steps import PLAIN, is_double, is_single, total
from caseback.maths import blends, turning
from caseback.maths.blends import Blend
from caseback.store.setup import Setup

Depth = int | np.ndarray  # one for all the rows of a table, or one for each


@dataclass(frozen=True)
class Hands:
    """Prompts about one cycle, and where each lies on its face at every depth."""

    face: Face
    table: pd.DataFrame  # the shifted prompts
    points: np.ndarray  # complex, [row of table, depth]
    blend: Blend  # of each row's template
    spans: np.ndarray  # [row of table, depth, axis]: the whole of what the points show

    @classmethod
    def of(cls, setup: Setup, name: str) -> Self:
        """The shifted prompts of the cycle `name`, from the captures of `faces` and `turns`."""
        captured = setup.captures["turns"]
        captured = captured.isel(prompt=captured.cycle.values == name)
        face = Face.of(setup.captures["faces"], name)
        return cls.from_placed(face, captured, cycles_of(setup)[name])

    @classmethod
    def from_placed(cls, face: Face, captured: xr.Dataset, cycle: Cycle) -> Self:
        """The prompts of a capture that kept what `Face.placed` gives."""
        table = cycles.table_of(captured)
        return cls.from_spans(face, table, captured.span.values, cycle, captured.extent.values)

    @classmethod
    def from_states(cls, face: Face, captured: xr.Dataset, cycle: Cycle) -> Self:
        """The prompts of a capture that kept their whole `state` [prompt, depth, width], read on `face`."""
        placed = face.placed(captured.state.values, cycles.table_of(captured), face.count)
        return cls.from_placed(face, captured.assign(placed), cycle)

    @classmethod
    def from_spans(
        cls, face: Face, table: pd.DataFrame, spans: np.ndarray, cycle: Cycle, sizes: np.ndarray | None = None
    ) -> Self:
        """Prompts whose `spans` are those of `Face.spans`. A `shift` in the table may be a part of a step.

        Without their `sizes`, the states are taken to be as large as the stated ones.
        Each template is centred on matched results: its prompts are set against the stated values that they
        hold, with an allowance for those that pass the end of a number line. So a shift along one is kept.
        """
        matched, fits = (
            spans[..., : face.count].astype(float),
            np.zeros((len(Blend._fields), *spans.shape[:2])),
        )
        starts, shifts = table.start.to_numpy(), table["shift"].to_numpy()
        for rows in table.groupby(cycles.TEMPLATE, sort=False).indices.values():
            shift = shifts[rows[0]]
            if shift == 0 and len(rows) == face.count:
                continue  # Its own mean is that of the stated values.
            size = np.ones(spans.shape[1]) if sizes is None else np.sqrt(np.square(sizes[rows]).mean(0))
            blend, offset = blends.fitted(matched[rows], face.places, starts[rows], shift, cycle.origin, size)
            matched[rows] -= offset
            fits[:, rows] = np.array(blend)[:, None]
        return cls(face, table, face.points_of_spans(matched), Blend(*fits), matched)

    @property
    def count(self) -> int:
        """How many values the cycle has."""
        return self.face.count

    @cached_property
    def moves(self) -> np.ndarray:
        """[row of table, depth]: the points, turned back by the plain prompts of their start and format.

        For a format that `faces` did not ask, the plain prompts of every format serve.
        """
        plain, stated, moves = self.face.table, self.face.own_points, self.points.copy()
        by_format, by_start = plain.groupby(["format", "start"]).indices, plain.groupby("start").indices
        for (index, start), rows in self.table.groupby(["format", "start"]).indices.items():
            anchors = by_format.get((index, start), by_start[start])
            moves[rows] *= np.exp(-1j * np.angle(stated[anchors].mean(0)))
        return moves

    @cached_property
    def results(self) -> np.ndarray:
        """[row of table]: the value that is each prompt's right answer."""
        return (self.table.start + self.table["shift"]).to_numpy() % self.count

    @cached_property
    def ideals(self) -> np.ndarray:
        """[row of table]: the turn that each shift would make on an even circle, in radians."""
        return np.array([turning.ideal_turn(shift, self.count) for shift in self.table["shift"]])

    @cached_property
    def accuracy(self) -> dict[str, float]:
        """The share answered for each kind of `steps`, the plain statement first."""
        shifted = self.table.groupby("steps", sort=False).correct.mean()
        return {PLAIN: float(self.face.table.correct.mean()), **shifted.to_dict()}

    @property
    def singles(self) -> list[str]:
        """The `steps` that are one shift."""
        return [steps for steps in self.accuracy if is_single(steps)]

    @property
    def doubles(self) -> list[str]:
        """The `steps` that are one shift after another."""
        return [steps for steps in self.accuracy if is_double(steps)]

    def accuracies(self, table: pd.DataFrame) -> np.ndarray:
        """[row of table]: the share answered of its shift, in its wording.

        Two steps get that of the single shift which equals their sum, so that only composing is tested.
        """
        each = zip(selection.wordings(table), table.steps, strict=True)
        return np.array([self._shares.get((*wording, str(total(steps))), 0.0) for wording, steps in each])

    @cached_property
    def _shares(self) -> dict[tuple[object, ...], float]:
        keys = [*cycles.WORDING, "steps"]
        stated, shifted = (asked.groupby(keys).correct.mean() for asked in (self.face.table, self.table))
        return stated.to_dict() | shifted.to_dict()

    def counted(self, kinds: list[str], gate: Criterion) -> np.ndarray:
        """The places in `table` of the prompts with these `steps` that meet the `gate`."""
        rows = self.rows(kinds)
        return rows[np.array([gate.met_by(share) for share in self.accuracies(self.table.iloc[rows])], bool)]

    def shown(self, kinds: list[str], gate: Criterion) -> np.ndarray:
        """As `counted` or, if none counts, all of them, so that an untestable claim still has a reading."""
        counted = self.counted(kinds, gate)
        return counted if len(counted) else self.rows(kinds)

    def best_accuracy(self, kinds: list[str]) -> float:
        """The best of the `accuracies` of the prompts with these `steps`."""
        return float(self.accuracies(self.table.iloc[self.rows(kinds)]).max())

    def gates(self, kinds: list[str]) -> dict[str, float]:
        """The best accuracy on the plain prompts, and on those with these `steps`."""
        return {"plain": self.face.accuracy} | ({"shift": self.best_accuracy(kinds)} if kinds else {})

    def cross_fitted(self, rule: Mapping[str, float]) -> selection.CrossFit:
        """For each fold of these prompts, the depth at which the other lands best."""
        return selection.cross_fitted(self.table, self._scores, self.face.blocks, rule)

    def best_depth(self, rows: np.ndarray, rule: Mapping[str, float]) -> int:
        """Where these prompts land best."""
        return selection.chosen_depth(self._scores(rows) if len(rows) else {}, self.face.blocks, rule)

    @property
    def least_share(self) -> float:
        """That must land for a depth to be chosen: twice chance, or mere noise would be."""
        return 2 / self.count - 1e-9

    def _scores(self, rows: np.ndarray) -> dict[int, float]:
        landed = (self.landings[rows] == self.results[rows, None]).mean(0)
        return {depth: landed[depth] for depth in self.face.depths if landed[depth] >= self.least_share}

    def only(self, rows: np.ndarray) -> Self:
        """The prompts at these places in `table`, on the same face."""
        table, blend = (
            self.table.iloc[rows].reset_index(drop=True),
            Blend(*(part[rows] for part in self.blend)),
        )
        return type(self)(self.face, table, self.points[rows], blend, self.spans[rows])

    def rows(self, steps: list[str]) -> np.ndarray:
        """The places in `table` of the prompts with any of these `steps`."""
        return np.flatnonzero(self.table.steps.isin(steps))

    def rows_with_fraction(self, steps: list[str]) -> np.ndarray:
        """As `rows`, without whole and half turns, which have no fraction of their ideal."""
        return self.rows([kind for kind in steps if turning.has_fraction(total(kind), self.count)])

    @cached_property
    def left(self) -> np.ndarray:
        """[row of table, depth]: the points, less as much of their start's own as they keep."""
        return self.points - self.blend.kept * self.face.stated[self.table.start.to_numpy()]

    @cached_property
    def moved(self) -> np.ndarray:
        """[row of table, depth]: the steps that its template has made, apart from the start that it keeps."""
        step = turning.ideal_turn(1, self.count)
        return turning.unwrapped(self.blend.steps * step, self.ideals[:, None]) / step

    @cached_property
    def landings(self) -> np.ndarray:
        """[row of table, depth]: the stated value that is nearest to what is `left`."""
        return turning.nearest(np.angle(self.left), self.face.angles)

    def landed(self, depth: Depth) -> np.ndarray:
        """[row of table]: those `landings` at one depth, or at each row's own."""
        return at(self.landings, depth)

    def hits(self, depth: Depth) -> np.ndarray:
        """[row of table]: whether each prompt lands on its right answer."""
        return self.landed(depth) == self.results

    def possible_hits(self, depth: Depth) -> np.ndarray:
        """As `hits`, with those that land only if as much of the start is set aside as could be there."""
        utmost = replace(self, blend=self.blend._replace(kept=self.blend.most_kept))
        return self.hits(depth) | utmost.hits(depth)


def at(values: np.ndarray, depth: Depth) -> np.ndarray:
    """[row, ...]: `values` [row, depth, ...] at one depth, or at each row's own."""
    return values[np.arange(len(values)), depth]

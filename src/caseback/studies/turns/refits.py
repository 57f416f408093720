"""The face is a sample too. Its error is found by fitting it again without some of its wordings.

All the shifted prompts are read on one face, so more of them do not shrink that error.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.clocks import cycles, units
from caseback.clocks.face import Face
from caseback.clocks.hands import Depth, Hands
from caseback.clocks.judged import Judged
from caseback.clocks.schema import Cycle
from caseback.maths import clusters
from caseback.maths.intervals import Estimate, Interval

GROUPS = 8  # of wordings, at most, since the capture keeps every prompt's place on each refitted face
Criteria = Callable[[Hands, Depth], Mapping[str, np.ndarray]]  # by name, the values [row of table]


@dataclass(frozen=True)
class Refits:
    """A cycle's `face`, without each group of its wordings in turn."""

    face: Face

    @cached_property
    def kept(self) -> list[np.ndarray]:
        """[refit][plain prompt]. A face of one wording has no refit."""
        groups = units.labels(self.face.table) % GROUPS
        return [groups != group for group in np.unique(groups)] if groups.any() else []

    @cached_property
    def _bases(self) -> list[np.ndarray]:
        return [self.face.only(rows).basis for rows in self.kept]

    def placed(self, states: np.ndarray, table: pd.DataFrame, axes: int) -> dict[str, xr.Variable]:
        """What a capture keeps of `states`: `refit_span` [prompt, refit, depth, axis], as `Face.spans`."""
        centred = cycles.centred(states, table).swapaxes(0, 1)
        spans = np.zeros((len(states), GROUPS, states.shape[1], axes), dtype=np.float32)
        for refit, basis in enumerate(self._bases):
            spans[:, refit, :, : self.face.count] = (centred @ basis).swapaxes(0, 1)
        return {"refit_span": xr.Variable(("prompt", "refit", "depth", "span_axis"), spans)}

    def values(self, judged: Judged, captured: xr.Dataset, cycle: Cycle, criteria: Criteria) -> pd.DataFrame:
        """[refit, criterion]: the mean over the `judged` wordings, at their depths. `captured` has theirs."""
        found, wordings = [], units.labels(judged.table)
        for depth in np.unique(judged.depths):
            rows, whole = judged.depths == depth, Face(self.face.table, self.face.states[:, [depth]])
            there = captured.isel(prompt=rows, depth=[depth])
            table = judged.table[rows].reset_index(drop=True)
            for refit, face in enumerate(map(whole.only, self.kept)):
                sizes = there.extent.values * whole.stated_size / face.stated_size
                spans = there.refit_span.values[:, refit]
                hands = Hands.from_spans(face, table, spans, cycle, sizes)
                found.append(pd.DataFrame(criteria(hands, 0)).assign(refit=refit, wording=wordings[rows]))
        if not found:
            return pd.DataFrame()
        return pd.concat(found).groupby(["refit", "wording"]).mean().groupby("refit").mean()


def widened(measured: Measurement, values: pd.DataFrame, limits: Interval) -> Measurement:
    """`measured`, with bounds that allow for the face. `values` are from `Refits.values`."""

    def wider(estimates: Mapping[str, Estimate]) -> dict[str, Estimate]:
        return {
            name: clusters.refitted(got, np.asarray(values.get(name, [])), limits)
            for name, got in estimates.items()
        }

    retrial = measured.retrial
    assert retrial
    again = replace(retrial, measure=lambda kept: wider(retrial.measure(kept)))
    return replace(measured, estimates=wider(measured.estimates), retrial=again)

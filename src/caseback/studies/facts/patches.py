"""Patches of many sites in one run of the engine, so that each prompt is computed once for all of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import xarray as xr

from caseback.methods.pairs import ROLES, Aligned
from caseback.methods.sweeps import run_jobs
from caseback.model.model import Model
from caseback.network import sites
from caseback.trials import Patch, Site, Trial

# By sweep, the cells to patch: [patch, block, role], or [patch, block, head] for "heads".
Wanted = Mapping[str, np.ndarray]
DONOR = "donor_"  # starts the name of a sweep whose values come from third subjects


@dataclass(frozen=True)
class Patcher:
    """`pairs` are by patch. `thirds` has, for some patches, the same pair with a third subject as source."""

    model: Model
    pairs: Sequence[Aligned]
    thirds: Mapping[int, Aligned]
    window: int

    def recoveries(self, wanted: Wanted, patches: list[int]) -> xr.Dataset:
        """Each sweep [patch, block, role or head] of these `patches`, with NaN where none is `wanted`.

        A role of several tokens gets their mean. A donor's recovery is measured between the real pair's
        answers and ends. It knows neither answer, so it recovers only what destroying the target's does.
        """
        found = {name: np.full(cells[patches].shape, np.nan, np.float32) for name, cells in wanted.items()}
        ends = {}
        for (name, row, *cell), results in run_jobs(self.model, self._jobs(wanted, patches)):
            if name not in found:
                ends[name, row] = self.pairs[patches[row]].difference(results)
                continue
            match, tokens = self._match(name, patches[row]), cell.pop()
            each = len(results) // tokens
            values = [match.difference(results[at : at + each]) for at in range(0, len(results), each)]
            source, target = ends["source", row], ends["target", row]
            found[name][row, *cell] = (np.mean(values) - target) / (source - target)
        for name, by_role in found.items():
            if "head" not in name:  # Before the prompts part, a patch copies in what is there already.
                begun = [["before" in self.pairs[patch].roles.values()] for patch in patches]
                by_role[wanted[name][patches, :, 0] & begun, ROLES.index("before")] = 0
        return xr.Dataset(
            {name: (("patch", "block", "head" if "head" in name else "role"), found[name]) for name in found}
        )

    def _jobs(self, wanted: Wanted, patches: list[int]) -> Iterator[tuple[tuple, list[Trial]]]:
        for row, patch in enumerate(patches):
            pair = self.pairs[patch]
            yield ("source", row), pair.contrast(pair.source)
            yield ("target", row), pair.contrast(pair.target)
            for name, cells in wanted.items():
                for block, column in np.argwhere(cells[patch]).tolist():
                    match, sweep = self._match(name, patch), name.removeprefix(DONOR)
                    role, head = ("last", column) if sweep == "heads" else (ROLES[column], None)
                    positions = [at for at, played in match.roles.items() if played == role != "before"]
                    places = self._sites(sweep, block, head)
                    if positions and places:
                        trials = [trial for at in positions for trial in _patched(match, places, at)]
                        yield (name, row, block, column, len(positions)), trials

    def _match(self, name: str, patch: int) -> Aligned:
        return self.thirds[patch] if name.startswith(DONOR) else self.pairs[patch]

    def _sites(self, sweep: str, block: int, head: int | None) -> list[Site]:
        """What is patched together. It is nothing in a block that lacks the site."""
        if sweep == "state":
            return [Site("state", block + 1)]  # A block's output is the depth after it.
        if sweep == "heads":
            return [Site("head", block, head)] if block in self.model.network.levels("head") else []
        kind, levels = sweep.removesuffix("_window"), self.model.network.levels
        reach = self.window // 2 if kind != sweep else 0
        kinds = [name for name in (sites.writes() if kind == "writes" else [kind]) if block in levels(name)]
        near = range(block - reach, block + reach + 1)
        return [Site(name, level) for name in kinds for level in near if level in levels(name)]


def _patched(match: Aligned, places: list[Site], position: int) -> list[Trial]:
    edits = [Patch(place, [position], match.source, [match.counterpart[position]]) for place in places]
    return match.contrast(match.target, edits)

"""What is done to the values at a site as a batch passes: the edits in order, and then the reads."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
from torch import Tensor

from caseback.engine.indices import Index, Indices
from caseback.engine.planner import NONE, ReadRequest, Step
from caseback.engine.values import edited, lengths
from caseback.network.network import Network
from caseback.trials import Norm, Patch, Site

Visit = Callable[[Tensor], None]


class Taken(NamedTuple):
    """What was read at a site for some requests, one after another. It is still on the device."""

    site: Site
    requests: list[ReadRequest]
    values: Tensor


@dataclass(frozen=True)
class Visits:
    """Plans visits before the batch climbs. Node n will have `values[rows[n]]`, and reads go to `taken`."""

    network: Network
    indices: Indices
    taken: list[Taken]

    def planned(self, site: Site, steps: list[Step], requests: list[ReadRequest], rows: np.ndarray) -> Visit:
        """The visit to `site`."""
        return in_turn([*self._edits(steps, rows), *self._reads(site, requests, rows)])

    def _edits(self, steps: list[Step], rows: np.ndarray) -> Iterator[Visit]:
        for (are_patches, _), group in groupby(steps, _mergeable):
            if are_patches:
                yield self._patches(list(group), rows)
            else:
                yield from (self._edit(step, rows) for step in group)

    def _patches(self, steps: list[Step], rows: np.ndarray) -> Visit:
        """Many patches in one copy, as sweeps have thousands."""
        width = self.network.width(steps[0].edit.site)
        # Of two patches to one place, the later wins.
        copies = {
            (node, step.edit.site.head or 0): donor
            for step in steps
            for node, donor in zip(step.nodes, step.donors, strict=True)
        }
        nodes, units = np.array(list(copies)).T
        index = self.indices.add([rows[nodes], rows[list(copies.values())], units])

        def patch(values: Tensor) -> None:
            by_unit = values.view(len(values), -1, width)
            targets, donors, units = index().to(values.device)
            by_unit[targets, units] = by_unit[donors, units]

        return patch

    def _edit(self, step: Step, rows: np.ndarray) -> Visit:
        changed, columns = self.indices.add(rows[step.nodes]), self._columns(step.edit.site)
        donors = None if NONE in step.donors else self.indices.add(rows[step.donors])

        def edit(values: Tensor) -> None:
            place = _cells(values, changed, columns)
            donated = None if donors is None else values[_cells(values, donors, columns)]
            values[place] = edited(step.edit, values[place], donated, step.ranks)

        return edit

    def _reads(self, site: Site, requests: list[ReadRequest], rows: np.ndarray) -> Iterator[Visit]:
        alike: dict[tuple[Site, bool], list[ReadRequest]] = defaultdict(list)
        for request in requests:
            alike[request.site, isinstance(request.read, Norm)].append(request)
        return (self._read(site, group, rows) for group in alike.values())

    def _read(self, site: Site, requests: list[ReadRequest], rows: np.ndarray) -> Visit:
        index = self.indices.add(rows[[node for request in requests for node in request.nodes]])
        columns, is_norm = self._columns(requests[0].site), isinstance(requests[0].read, Norm)

        def read(values: Tensor) -> None:
            wanted = values[:, columns if isinstance(columns, slice) else columns().to(values.device)]
            found = (lengths(wanted) if is_norm else wanted).index_select(0, index().to(values.device))
            self.taken.append(Taken(site, requests, found))

        return read

    def _columns(self, part: Site) -> slice | Index:
        columns = self.network.columns(part)
        return columns if isinstance(columns, slice) else self.indices.add(columns)


def in_turn(visits: list[Visit]) -> Visit:
    """One visit that makes them all."""

    def visit(values: Tensor) -> None:
        for one in visits:
            one(values)

    return visit


def _cells(values: Tensor, rows: Index, columns: slice | Index) -> tuple:
    down = rows().to(values.device)
    return (down, columns) if isinstance(columns, slice) else (down[:, None], columns().to(values.device))


def _mergeable(step: Step) -> tuple[bool, bool]:
    """Neighbouring patches can be made together if all are of whole sites, or all of single units."""
    head = step.edit.site.head
    return isinstance(step.edit, Patch) and not isinstance(head, tuple), head is None

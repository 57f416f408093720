"""The shape of each set, and which of a search's sets stand once all that it tried are allowed for."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.maths import intervals, shapes
from caseback.maths.layout import layout_of
from caseback.store.setup import Setup
from caseback.studies.shapes.arranging import arranged
from caseback.studies.shapes.design import Settings, given_sets, set_of
from caseback.studies.shapes.following import followed, moves_of
from caseback.studies.study import Analysis

_NO_SETS = "No set of six words or more keeps together better than in embeddings that are shuffled."


@dataclass(frozen=True)
class Judged:
    """One set. `claims` are those that are about it alone."""

    found: shapes.Arrangement
    layout: xr.Dataset
    claims: tuple[str, ...] = ()
    uses: Mapping[str, xr.Dataset | None] = field(default_factory=dict)  # the moves along it, by entry

    @property
    def words(self) -> list[str]:
        """In the order found."""
        return self.layout.word.values.tolist()


@dataclass(frozen=True)
class Tables:
    """The sets that are drawn, those of a search that are not, and the searches' claims."""

    shown: list[Judged]
    passed_over: list[Judged]
    searches: list[str]


def analyse(setup: Setup) -> Analysis[Tables]:
    """The user's own sets are each judged alone."""
    settings, capture = setup.settings_as(Settings), setup.captures["shapes"]
    measurements: dict[str, Measurement] = {}
    shown: list[Judged] = []
    passed_over: list[Judged] = []

    def judged(found: shapes.Arrangement, words: list[str], grams: np.ndarray) -> Judged:
        return Judged(found, layout_of(found, words, grams, capture.depth.values.tolist()))

    uses = {use: moves_of(capture, use) for use in setup.stimuli["uses"]}
    measurements |= {f"shapes.used.{use}": followed(moves) for use, moves in uses.items()}
    for table, name in given_sets(setup.stimuli):
        ((words, grams),) = _sets(capture, table, name)
        found = arranged(setup, table, name, grams)
        if table == "scales":
            claims = {f"shapes.values.{name}": _measured(found, "values", "shuffled")}
        else:
            claims = {
                f"shapes.order.{name}": _measured(found, "order", "clouds"),
                f"shapes.ring.{name}": _closed(found),
            }
        measurements |= claims
        moved = {use: moves for use, moves in uses.items() if set_of(setup.stimuli, use) == (table, name)}
        shown.append(replace(judged(found, words, grams), claims=tuple(claims), uses=moved))
    for name in setup.stimuli["searches"]:
        sets = list(_sets(capture, "searches", name))
        tried = shapes.discoveries([grams for _, grams in sets], setup.rng(f"search {name}"), settings.clouds)
        for found, (words, grams) in sorted(zip(tried, sets, strict=True), key=lambda pair: pair[0].test.p):
            (shown if shapes.is_discovery(found) else passed_over).append(judged(found, words, grams))
        measurements[f"shapes.found.{name}"] = _searched(tried)
    searches = [f"shapes.found.{name}" for name in setup.stimuli["searches"]]
    heading = "What shapes does the vocabulary hold?" if searches else "What shape do these words have?"
    return Analysis(
        measurements, Tables(shown, passed_over, searches), _rows([*shown, *passed_over]), heading
    )


def _sets(capture: xr.Dataset, table: str, entry: str) -> Iterator[tuple[list[str], np.ndarray]]:
    counts = capture["count"].values
    for index in np.flatnonzero((capture.table == table) & (capture.entry == entry)):
        count, member, cell = counts[index], counts[:index].sum(), np.square(counts[:index]).sum()
        grams = capture.grams.values[..., cell : cell + count**2].reshape(2, -1, count, count)
        yield capture.word.values[member : member + count].tolist(), grams.astype(float)


def _measured(found: shapes.Arrangement, test: str, control: str) -> Measurement:
    """The claim is about these words alone, so its estimate is exact, and shows no interval."""
    estimates = {test: replace(intervals.exact(found.scores[test]), interval=None)}
    controls = {control: found.tests[test]}
    return Measurement(
        estimates, controls, n=len(found.order), depth=found.depth, details={"shape": found.shape}
    )


def _closed(found: shapes.Arrangement) -> Measurement:
    if "closure" not in found.tests:
        return Measurement(untestable="No order was found, so there are no ends to meet.")
    measured = _measured(found, "closure", "arcs")
    if found.scores["closure"] < 0 and not shapes.is_beaten(found.tests["opening"]):
        # Noise can put a ring this far behind. An estimate with no bounds refutes nothing.
        return replace(measured, estimates={"closure": intervals.Estimate(found.scores["closure"])})
    return measured


def _searched(tried: list[shapes.Arrangement]) -> Measurement:
    """The least adjusted p is Simes's test of whether any set has an order."""
    if not tried:
        return Measurement(untestable=_NO_SETS)
    surest = min(tried, key=lambda found: (found.q, found.test.p))
    kinds = [found.shape for found in tried if shapes.is_discovery(found)]
    return replace(
        _measured(surest, "order", "clouds"),
        controls={"clouds": replace(surest.test, p=surest.q or 1.0)},
        n=len(tried),
        details={"rings": kinds.count("ring"), "lines": kinds.count("line")},
    )


def _rows(sets: list[Judged]) -> dict[str, xr.Dataset]:
    columns = {
        "words": [", ".join(one.words) for one in sets],
        "shape": [one.found.shape for one in sets],
        "p": [one.found.test.p for one in sets],
        "q": [one.found.q or np.nan for one in sets],
    }
    return {"set": xr.Dataset({name: ("set", cells) for name, cells in columns.items()})} if sets else {}

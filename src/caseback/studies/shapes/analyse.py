"""The shape of each set, and which of a search's sets stand once all that it tried are allowed for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.maths import intervals, scales, shapes
from caseback.maths.layout import layout_of
from caseback.store.setup import Setup
from caseback.studies.shapes.design import Settings
from caseback.studies.study import Analysis

_NO_SETS = "No set of six words or more keeps together better than in embeddings that are shuffled."


@dataclass(frozen=True)
class Judged:
    """One set. `claims` are those that are about it alone."""

    found: shapes.Arrangement
    layout: xr.Dataset
    claims: tuple[str, ...] = ()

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

    def judged(found: shapes.Arrangement, words: list[str], grams: np.ndarray, *claims: str) -> Judged:
        return Judged(found, layout_of(found, words, grams, capture.depth.values.tolist()), claims)

    for name in setup.stimuli["sets"]:
        ((words, grams),), rng = _sets(capture, "sets", name), setup.rng(f"clouds {name}")
        dealt = rng.permutation(np.argsort(words))  # so that the order of the file cannot help the search
        found = shapes.arrangement(grams[..., dealt[:, None], dealt], rng, settings.clouds).renumbered(dealt)
        own = {
            f"shapes.order.{name}": _measured(found, "order", "clouds"),
            f"shapes.ring.{name}": _closed(found),
        }
        measurements |= own
        shown.append(judged(found, words, grams, *own))
    for name, entry in setup.stimuli["scales"].items():
        ((words, grams),), values = _sets(capture, "scales", name), np.array(entry["values"], dtype=float)
        found = scales.arrangement(grams, values, setup.rng(f"shuffles {name}"), settings.shuffles)
        measurements[f"shapes.values.{name}"] = _measured(found, "values", "shuffled")
        shown.append(judged(found, words, grams, f"shapes.values.{name}"))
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
    """The claim is about these words alone, so its estimate is exact."""
    estimates, controls = {test: intervals.exact(found.scores[test])}, {control: found.tests[test]}
    return Measurement(
        estimates, controls, n=len(found.order), depth=found.depth, details={"shape": found.shape}
    )


def _closed(found: shapes.Arrangement) -> Measurement:
    if "closure" not in found.tests:
        return Measurement(untestable="No order was found, so there are no ends to meet.")
    return _measured(found, "closure", "arcs")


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

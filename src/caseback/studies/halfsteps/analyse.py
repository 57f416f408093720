"""Where parts of a step land between neighbours that the model answers and holds apart."""

from dataclasses import replace

import numpy as np
import pandas as pd

from caseback.claims.findings import Measurement
from caseback.claims.retrial import Retrial
from caseback.clocks import units
from caseback.clocks.face import no_face
from caseback.maths import between, circles, clusters
from caseback.maths.intervals import Estimate
from caseback.maths.nulls import Control
from caseback.maths.signflip import against_paired
from caseback.store.setup import Setup
from caseback.studies.halfsteps import design
from caseback.studies.halfsteps.design import CONTRASTED
from caseback.studies.halfsteps.landings import Landings
from caseback.studies.halfsteps.tables import HalfSteps, Tables, describe
from caseback.studies.study import Analysis

_MORE = "halfsteps.settings.wordings"
_NONE_COUNTS = "No half step has neighbours that are both answered and far enough apart."


def analyse(setup: Setup) -> Analysis[Tables]:
    """The claims of each cycle that has half steps, from the captures `faces` and `halfsteps`."""
    asked, written = set(setup.captures["halfsteps"].cycle.values), design.sets(setup)
    measurements = {}
    read: dict[str, Landings] = {}
    shown: dict[str, HalfSteps | None] = dict.fromkeys(written)
    for name, sets in written.items():
        for id, judge in ((f"halfsteps.{name}", _halves), (f"halfsteps.quarters.{name}", _quarters)):
            if name not in asked:
                reason = f"The plan has no cycle {name!r} with the formats that these half steps use."
                measurements[id] = Measurement(untestable=reason)
                continue
            if name not in read:
                read[name] = Landings.of(setup, name, setup.claims[id])
            landings = replace(read[name], claim=setup.claims[id])
            placed = landings.depth in landings.face.depths
            found = (
                judge(landings, setup.rng(id)) if placed else Measurement(untestable=no_face(landings.depth))
            )
            measurements[id] = replace(
                found, gates=landings.gates, depth=landings.depth, most={_MORE: len(sets)}
            )
        if name in read and read[name].depth in read[name].face.depths:
            shown[name] = describe(read[name])
    contrast = _contrast(read, setup.rng("halfsteps.contrast"))
    most = max(len(written.get(name, ())) for name in CONTRASTED)
    measurements["halfsteps.contrast"] = replace(contrast, most={_MORE: most})
    return Analysis(measurements, Tables(shown))


def measure(counted: pd.DataFrame, starts: int, rng: np.random.Generator) -> Measurement:
    """The median `place` of the `counted` half steps, and the share in the middle.

    Half steps that snap to either neighbour at random can have a median of 0.5, but none in the middle.
    Each set was asked from so many `starts`.
    """
    even = between.against_even_spread(counted.place.to_numpy(), units.labels(counted), starts, rng)
    return _midway(counted, counted.place, ("median", "middle"), controls={"even": even})


def measure_quarters(counted: pd.DataFrame, rng: np.random.Generator) -> Measurement:
    """How far each prompt's `three quarters` lands past its `quarter`.

    A continuous quantity gives a half. Doubt between the neighbours gives 0, and rounding gives 1.
    """
    leads = counted["three quarters"] - counted["quarter"]
    medians = clusters.by_cluster(leads, units.labels(counted), np.median)
    exchanged = replace(against_paired(medians, -medians, rng), null=-float(np.median(medians)))
    return _midway(counted, leads, ("lead", "graded"), controls={"exchanged": exchanged})


def measure_contrast(counted: list[pd.DataFrame], starts: list[int], rng: np.random.Generator) -> Measurement:
    """How much more often the first of two cycles' `counted` half steps are in the middle."""
    rates = [units.rates(between.in_middle(one.place.to_numpy()), one) for one in counted]
    # An even spread puts more in the middle where fewer starts are asked, which must not pass for a contrast.
    beyond_even = [of_sets - between.even_share(count) for of_sets, count in zip(rates, starts, strict=True)]
    sides, pooled = np.repeat([0, 1], list(map(len, rates))), np.concatenate(rates)

    def again(kept: np.ndarray) -> dict[str, Estimate]:
        first, second = (pooled[kept & (sides == side)] for side in (0, 1))
        return {"difference": between.difference(first, second)} if len(first) and len(second) else {}

    return Measurement(
        {"difference": between.difference(*rates)},
        {"relabelings": between.against_dealing(beyond_even[0], beyond_even[1], rng)},
        n=min(map(len, rates)),
        details={f"{name}_middle": of_sets.mean() for name, of_sets in zip(CONTRASTED, rates, strict=True)},
        retrial=Retrial(again, np.arange(len(pooled))),
    )


def _midway(
    counted: pd.DataFrame, values: pd.Series, names: tuple[str, str], controls: dict[str, Control]
) -> Measurement:
    """The median of the `values` and their share in the middle half, under these two `names`."""
    labels, numbers = units.labels(counted), values.to_numpy()

    def estimates(kept: np.ndarray) -> dict[str, Estimate]:
        median = clusters.median(numbers[kept], labels[kept])
        share = clusters.share(between.in_middle(numbers[kept]), labels[kept])
        return dict(zip(names, (median, share), strict=True))

    kinds = [f"a shift of {shift:g} steps" for shift in counted["shift"]]
    return Measurement(
        estimates(np.ones(len(counted), dtype=bool)),
        controls,
        n=units.count(counted),
        retrial=Retrial(estimates, labels, kinds),
    )


def _halves(landings: Landings, rng: np.random.Generator) -> Measurement:
    counted = landings.judged[landings.judged.counted]
    if counted.empty:
        return Measurement(untestable=_NONE_COUNTS)
    places, (low, high) = counted.place, between.MIDDLE
    sides = {"outside": (places < 0) | (places > 1), "short": places < low, "long": places > high}
    details = {name: units.rates(hits, counted).mean() for name, hits in sides.items()} | {
        "counted": len(counted),
        "asked": len(landings.judged),
        "radius": counted.radius.mean(),
        "even": between.even_share(landings.starts),
        "ring": circles.is_ring(landings.face.means[landings.depth]),
    }
    measured = measure(counted, landings.starts, rng)
    return replace(measured, details=details, readings=_first_wordings(landings, counted))


def _quarters(landings: Landings, rng: np.random.Generator) -> Measurement:
    if "quarter" not in set(landings.table.role):
        return Measurement(untestable="The sets that were asked have no quarter steps. Give them `quarters`.")
    counted = landings.judged[landings.judged.counted].dropna(subset="quarter")
    if counted.empty:
        return Measurement(untestable=_NONE_COUNTS.replace("half step", "quarter step"))
    labels = units.labels(counted)
    details = {
        name: clusters.median(counted[role], labels).value
        for name, role in (("early", "quarter"), ("late", "three quarters"))
    }
    return replace(measure_quarters(counted, rng), details=details)


def _contrast(read: dict[str, Landings], rng: np.random.Generator) -> Measurement:
    if missing := [name for name in CONTRASTED if name not in read]:
        return Measurement(untestable=f"The plan has no half steps of the {missing[0]}.")
    both = [read[name] for name in CONTRASTED]
    gates = pd.DataFrame([landings.gates for landings in both]).min(skipna=False).dropna().to_dict()
    if "apart" not in gates or not all(landings.judged.counted.any() for landings in both):
        return Measurement(gates=gates, untestable=_NONE_COUNTS.replace("No", "In one of the two cycles, no"))
    counted = [landings.judged[landings.judged.counted] for landings in both]
    return replace(measure_contrast(counted, [landings.starts for landings in both], rng), gates=gates)


def _first_wordings(landings: Landings, counted: pd.DataFrame) -> dict[str, str]:
    first = landings.table[landings.table["set"] == counted["set"].iloc[0]]
    return first.groupby("role").wording.first()[["lower", "half", "upper"]].to_dict()

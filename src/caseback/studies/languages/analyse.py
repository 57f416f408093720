"""Whether values that are stated or computed in another language land on the same English values."""

from dataclasses import replace

import numpy as np

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim
from caseback.clocks import units
from caseback.clocks.face import no_face
from caseback.clocks.hands import Hands
from caseback.clocks.judged import Judged
from caseback.clocks.schema import cycles_of
from caseback.clocks.steps import PLAIN
from caseback.maths import circles, nulls
from caseback.store.setup import Setup
from caseback.studies.languages import design, tables
from caseback.studies.languages.reading import Reading, angles
from caseback.studies.languages.tables import LanguageTables, Tables
from caseback.studies.study import Analysis


def analyse(setup: Setup) -> Analysis[Tables]:
    """The two claims of each language, from the captures of `faces` and `languages`, and their twins."""
    measurements, shown = {}, {}
    for code, language in design.languages(setup).items():
        mismatch, judged = design.mismatch(setup, language), {}
        reading = None if mismatch else Reading.of(setup, code, language.cycle)
        for kind in ("stated", "computed"):
            id = f"languages.{kind}.{code}"
            if reading is None:
                measured = Measurement(untestable=mismatch)
            elif kinds := [PLAIN] if kind == "stated" else reading.singles:
                measured, judged[kind] = _measured(reading, kinds, setup.claims[id], setup.rng(id))
            else:
                measured = Measurement(untestable=f"{language.name} has no wording for any shift.")
            details = {
                **measured.details,
                "language": language.name,
                "cycle": language.cycle.replace("_", " "),
            }
            most = dict.fromkeys(setup.claims[id].more, language.asked.wordings)
            measurements[id] = replace(measured, details=details, most=most)
        shown[code] = LanguageTables(language.name, None)
        if reading and all(counted.faceless is None for counted in judged.values()):
            english, gate = cycles_of(setup)[language.cycle].values, setup.claims[id].gates["answered"]
            shown[code] = LanguageTables(
                language.name, tables.rings(reading, judged, gate, english, language.values)
            )
    return Analysis(measurements, Tables(shown))


def measure(judged: Judged, twin: Hands | None, rng: np.random.Generator) -> Measurement:
    """The share of prompts that land on their English result, and the controls, with any `twin`."""
    hands, depth, seed = judged.hands, judged.fit.depth, rng.integers(2**32)
    # Each takes a new stream of the same draws, so that both get the same relabelings.
    scores = judged.relabeled(np.random.default_rng(seed), by_result=True)
    controls = {"relabelings": nulls.against_relabelings(scores), "unrelated": _against_unrelated(judged)}
    by_depth = angles(hands)
    details = judged.details | {
        "furthest": by_depth.difference[by_depth.depth == depth].abs().max(),
        "radius": by_depth.radius[by_depth.depth == depth].mean(),
        "ring": circles.is_ring(hands.face.means[depth]),
        "answered": hands.table.correct.mean(),
    }
    if twin:
        twin_scores = Judged(twin, judged.rule).relabeled(np.random.default_rng(seed), by_result=True)
        # The twin has few wordings, and so may choose its depths badly. Its best depth must be beaten too.
        best = max(twin.hits(level).mean() for level in twin.face.depths)
        cleared = bool(scores[0] - best > nulls.margin(scores))
        controls["twin"] = replace(nulls.against_twin(scores, twin_scores), cleared=cleared)
        details["twin"] = twin_scores[0]
    estimates, retrial = judged.measured(units.share, landed=judged.hits)
    return Measurement(estimates, controls, n=units.count(judged.table), details=details, retrial=retrial)


def _measured(
    reading: Reading, kinds: list[str], claim: Claim, rng: np.random.Generator
) -> tuple[Measurement, Judged]:
    judged = Judged.of(reading.english, kinds, claim.gates["answered"], claim.parameters)
    gates = {"answered": reading.english.best_accuracy(kinds), "wordings": judged.wordings}
    twin, depth = reading.twin if "twin" in claim.controls else None, judged.fit.depth
    if judged.faceless is not None:
        measured = Measurement(untestable=no_face(judged.faceless, value="English value"))
    elif "twin" in claim.controls and not twin:
        measured = Measurement(untestable="There is no untrained twin.")
    elif twin and depth not in twin.face.depths:
        measured = Measurement(untestable=no_face(depth, "twin", "English value"))
    else:
        measured = measure(judged, twin, rng)
    return replace(measured, gates=gates, depth=depth), judged


def _against_unrelated(judged: Judged) -> nulls.Control:
    """A ring of the language's own casts a faint shadow on the English span, and that may line up by luck.

    Other pairings do not detect it, since they break the ring. But such a shadow falls on every English
    harmonic alike, where a shared ring falls on the first.
    """
    return circles.against_any_plane(judged.own(judged.hands.spans), judged.hands.results)

"""Whether values that are stated or computed in another language land on the same English values."""

import numpy as np

from caseback.claims.findings import Measurement
from caseback.clocks.face import no_face
from caseback.clocks.hands import Hands
from caseback.clocks.schema import cycles_of
from caseback.clocks.steps import PLAIN, label
from caseback.maths import circles, nulls, turning
from caseback.store.setup import Setup
from caseback.studies.languages import design, tables
from caseback.studies.languages.design import Language
from caseback.studies.languages.reading import Reading, angles, landed
from caseback.studies.languages.tables import LanguageTables, Tables
from caseback.studies.study import Analysis


def analyse(setup: Setup) -> Analysis[Tables]:
    """The two claims of each language, from the captures of `faces` and `languages`, and their twins."""
    measurements, shown = {}, {}
    for code, language in design.languages(setup).items():
        stated, computed = f"languages.stated.{code}", f"languages.computed.{code}"
        shown[code] = LanguageTables(language.name, None)
        if reason := design.mismatch(setup, language):
            measurements[stated] = measurements[computed] = Measurement(untestable=reason)
            continue
        reading, gate = Reading.of(setup, code, language.cycle), setup.claims[computed].gates["answered"]
        passing = [steps for steps in reading.singles if gate.met_by(reading.accuracy[steps])]
        shifts = passing or reading.singles  # If none passes, the claim is untestable, and all are shown.
        measurements[stated] = measure_stated(setup, stated, reading, language)
        measurements[computed] = measure_computed(setup, computed, reading, language, shifts)
        depth = reading.english.face.judged(setup.claims[stated].parameters["depth"])
        if depth in reading.english.face.depths:
            english = cycles_of(setup)[language.cycle].values
            rings = tables.rings(reading, shifts, english, language.values, depth)
            shown[code] = LanguageTables(language.name, rings)
    return Analysis(measurements, Tables(shown))


def measure_stated(setup: Setup, id: str, reading: Reading, language: Language) -> Measurement:
    """The share of plain prompts that land on the same English value, against relabelings and the twin."""
    hands = reading.english
    depth = hands.face.judged(setup.claims[id].parameters["depth"])
    for whose, side in (("model", hands), ("twin", reading.twin)):
        if depth not in side.face.depths:
            return Measurement(depth=depth, untestable=no_face(depth, whose, "English value"))
    # Each takes a new stream of the same draws, so that both get the same relabelings.
    scores = _scores(hands, [PLAIN], depth, setup.rng(id))
    twin_scores = _scores(reading.twin, [PLAIN], depth, setup.rng(id))
    controls = {
        "relabelings": nulls.against_relabelings(scores),
        "twin": nulls.against_twin(scores, twin_scores),
    }
    details = _details(hands, [PLAIN], depth, language)
    details |= {"twin": twin_scores[0], "answered": reading.accuracy[PLAIN]}
    estimates = {"landed": landed(hands, [PLAIN], depth, reading.unit)}
    return Measurement(estimates, controls, n=estimates["landed"].items, depth=depth, details=details)


def measure_computed(
    setup: Setup, id: str, reading: Reading, language: Language, steps: list[str]
) -> Measurement:
    """The share of the prompts with these `steps` that land on the English result, against relabelings."""
    hands = reading.english
    depth = hands.face.judged(setup.claims[id].parameters["depth"])
    if not steps:
        return Measurement(untestable=f"{language.name} has no wording for any shift.")
    gates = {"answered": reading.accuracy[steps].max()}
    if depth not in hands.face.depths:
        return Measurement(gates=gates, depth=depth, untestable=no_face(depth, value="English value"))
    controls = {"relabelings": nulls.against_relabelings(_scores(hands, steps, depth, setup.rng(id)))}
    details = _details(hands, steps, depth, language) | {"shifts": ", ".join(map(label, steps))}
    estimates = {"landed": landed(hands, steps, depth, reading.unit)}
    return Measurement(estimates, controls, gates, n=estimates["landed"].items, depth=depth, details=details)


def _scores(hands: Hands, steps: list[str], depth: int, rng: np.random.Generator) -> np.ndarray:
    """[relabeling] of the language's values. Each prompt counts under its result, whatever its start."""
    rows = hands.rows(steps)
    return turning.landing_scores(hands.landed(depth)[rows], hands.results[rows], 0, hands.count, rng)


def _details(hands: Hands, steps: list[str], depth: int, language: Language) -> dict[str, str | float]:
    by_depth = angles(hands, steps)
    judged = by_depth[by_depth.depth == depth]
    return {
        "language": language.name,
        "cycle": language.cycle.replace("_", " "),
        "chance": 1 / hands.count,
        "furthest": judged.difference.abs().max(),
        "radius": judged.radius.mean(),
        "ring": circles.is_ring(hands.face.means[depth]),
    }

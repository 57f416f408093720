"""Whether values that are stated or computed in another language land on the same English values."""

import numpy as np

from caseback.claims.findings import Measurement
from caseback.clocks import selection
from caseback.clocks.face import no_face
from caseback.clocks.hands import Hands
from caseback.clocks.schema import cycles_of
from caseback.clocks.steps import PLAIN, label
from caseback.maths import circles, nulls, turning
from caseback.store.setup import Setup
from caseback.studies.languages import design, tables
from caseback.studies.languages.design import Language
from caseback.studies.languages.reading import Reading, Selected, angles, landed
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
        reading = Reading.of(setup, code, language.cycle)
        kinds = {"stated": Selected.of(reading, [PLAIN], setup.claims[stated])}
        measurements[stated] = measure_stated(setup, stated, kinds["stated"], reading.twin, language)
        if reading.singles:
            kinds["computed"] = Selected.of(reading, reading.singles, setup.claims[computed])
            measurements[computed] = measure_computed(setup, computed, kinds["computed"], language)
        else:
            measurements[computed] = Measurement(untestable=f"{language.name} has no wording for any shift.")
        if all(selected.depth in reading.english.face.depths for selected in kinds.values()):
            english = cycles_of(setup)[language.cycle].values
            shown[code] = LanguageTables(
                language.name, tables.rings(reading, kinds, english, language.values)
            )
    return Analysis(measurements, Tables(shown))


def measure_stated(
    setup: Setup, id: str, selected: Selected, twin: Hands | None, language: Language
) -> Measurement:
    """The share of plain prompts that land on the same English value, against relabelings and the twin."""
    hands, depth, gates = selected.hands, selected.depth, selected.gates
    if twin is None:
        return Measurement(gates=gates, depth=depth, untestable="There is no untrained twin.")
    for whose, side in (("model", hands), ("twin", twin)):
        if depth not in side.face.depths:
            return Measurement(gates=gates, depth=depth, untestable=no_face(depth, whose, "English value"))
    counted = set(selection.wordings(hands.table))
    twin = twin.only(np.flatnonzero([wording in counted for wording in selection.wordings(twin.table)]))
    # Each takes a new stream of the same draws, so that both get the same relabelings.
    scores, twin_scores = _scores(hands, depth, setup.rng(id)), _scores(twin, depth, setup.rng(id))
    controls = {
        "relabelings": nulls.against_relabelings(scores),
        "twin": nulls.against_twin(scores, twin_scores),
    }
    details = _details(hands, depth, language)
    details |= {"twin": twin_scores[0], "answered": hands.table.correct.mean()}
    estimates = {"landed": landed(hands, depth)}
    return Measurement(estimates, controls, gates, n=estimates["landed"].items, depth=depth, details=details)


def measure_computed(setup: Setup, id: str, selected: Selected, language: Language) -> Measurement:
    """The share of the shifted prompts that land on the English result, against relabelings."""
    hands, depth, gates = selected.hands, selected.depth, selected.gates
    if depth not in hands.face.depths:
        return Measurement(gates=gates, depth=depth, untestable=no_face(depth, value="English value"))
    controls = {"relabelings": nulls.against_relabelings(_scores(hands, depth, setup.rng(id)))}
    details = _details(hands, depth, language) | {"shifts": ", ".join(map(label, hands.table.steps.unique()))}
    estimates = {"landed": landed(hands, depth)}
    return Measurement(estimates, controls, gates, n=estimates["landed"].items, depth=depth, details=details)


def _scores(hands: Hands, depth: int, rng: np.random.Generator) -> np.ndarray:
    """[relabeling] of the language's values. Each prompt counts under its result, whatever its start."""
    return turning.landing_scores(hands.landed(depth), hands.results, 0, hands.count, rng)


def _details(hands: Hands, depth: int, language: Language) -> dict[str, str | float]:
    by_depth = angles(hands)
    judged = by_depth[by_depth.depth == depth]
    return {
        "language": language.name,
        "cycle": language.cycle.replace("_", " "),
        "chance": 1 / hands.count,
        "furthest": judged.difference.abs().max(),
        "radius": judged.radius.mean(),
        "ring": circles.is_ring(hands.face.means[depth]),
    }

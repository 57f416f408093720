"""Whether values that are stated or computed in another language land on the same English values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim
from caseback.clocks import cycles
from caseback.clocks.face import Face
from caseback.clocks.hands import Hands, label
from caseback.maths import circles, intervals, nulls, turning
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.languages import design
from caseback.studies.study import Analysis


@dataclass(frozen=True)
class Reading:
    """One language's prompts, on the English face, on their own, and on the twin's English face."""

    english: Hands
    own_points: np.ndarray  # complex, [row, depth]
    twin: Hands  # the plain prompts alone

    @property
    def accuracy(self) -> pd.Series:
        """For each kind of `steps`."""
        return self.english.table.groupby("steps", sort=False).correct.mean()

    @property
    def singles(self) -> list[str]:
        return [steps for steps in self.accuracy.index if steps != "0" and "+" not in steps]


def analyse(setup: Setup) -> Analysis:
    measurements, shown = {}, {}
    for code, language in design.languages(setup).items():
        stated, computed = f"languages.stated.{code}", f"languages.computed.{code}"
        shown[code] = {"name": language.name}
        if reason := design.mismatch(setup, language):
            measurements[stated] = measurements[computed] = Measurement(untestable=reason)
            continue
        reading, gate = _reading(setup, code, language.cycle), setup.claims[computed].gates["answered"]
        passing = [steps for steps in reading.singles if gate.met_by(reading.accuracy[steps])]
        # If no shift passes, the claim is untestable, and all of them are shown.
        kinds = {"stated": ["0"], "computed": passing or reading.singles}
        measurements[stated] = _stated(setup, stated, reading, language)
        measurements[computed] = _computed(setup, computed, reading, language, kinds["computed"])
        shown[code] |= _tables(setup, reading, language, setup.claims[stated], kinds)
    return Analysis(measurements, {"languages": shown})


def _reading(setup: Setup, code: str, cycle: str) -> Reading:
    def rows(name: str) -> tuple[xr.Dataset, pd.DataFrame]:
        captured = setup.captures[name]
        own = captured.isel(prompt=captured.language.values == code)
        return own, cycles.table_of(own)

    (own, table), (twin, twin_table), faces = (
        rows("languages"),
        rows("languages.twin"),
        setup.captures["faces"],
    )
    face = Face.of(faces, cycle)
    twin_face = Face(face.table, setup.captures["faces.twin"].state.values[faces.cycle.values == cycle])
    return Reading(
        Hands(face, table, own.point.values @ np.array([1, 1j])),
        own.own_point.values @ np.array([1, 1j]),
        Hands(twin_face, twin_table, twin_face.points(cycles.centred(twin.state.values, twin_table))),
    )


def _stated(setup: Setup, id: str, reading: Reading, language: design.Language) -> Measurement:
    hands, depth = reading.english, reading.english.face.judged(setup.claims[id].parameters["depth"])
    for whose, side in (("model", hands), ("twin", reading.twin)):
        if depth not in side.face.depths:
            return Measurement(depth=depth, untestable=_faceless(whose, depth))
    # The same stream of draws, so that both get the same relabelings.
    scores, twin_scores = (_scores(side, ["0"], depth, setup.rng(id)) for side in (hands, reading.twin))
    controls = {
        "relabelings": nulls.against_relabelings(scores),
        "twin": nulls.against_twin(scores, twin_scores),
    }
    details = _details(hands, ["0"], depth, language) | {
        "twin": twin_scores[0],
        "answered": reading.accuracy["0"],
    }
    return Measurement(
        {"landed": _landed(hands, ["0"], depth)}, controls, {}, hands.count, depth, details=details
    )


def _computed(
    setup: Setup, id: str, reading: Reading, language: design.Language, steps: list[str]
) -> Measurement:
    hands, depth = reading.english, reading.english.face.judged(setup.claims[id].parameters["depth"])
    if not steps:
        return Measurement(untestable=f"{language.name} has no wording for any shift.")
    gates = {"answered": reading.accuracy[steps].max()}
    if depth not in hands.face.depths:
        return Measurement(gates=gates, depth=depth, untestable=_faceless("model", depth))
    controls = {"relabelings": nulls.against_relabelings(_scores(hands, steps, depth, setup.rng(id)))}
    details = _details(hands, steps, depth, language) | {"shifts": ", ".join(map(label, steps))}
    return Measurement(
        {"landed": _landed(hands, steps, depth)}, controls, gates, hands.count, depth, details=details
    )


def _faceless(whose: str, depth: int) -> str:
    return f"At depth {depth} the {whose} has the same state for every English value, so it has no face."


def _landed(hands: Hands, steps: list[str], depth: int) -> Estimate:
    rows = hands.rows(steps)
    return intervals.proportion(turning.rates(hands.hits(depth)[rows], hands.table.start.to_numpy()[rows]))


def _scores(hands: Hands, steps: list[str], depth: int, rng: np.random.Generator) -> np.ndarray:
    """[relabeling] of the language's values. Each prompt counts under its result, whatever its start."""
    rows = hands.rows(steps)
    return turning.landing_scores(hands.landed(depth)[rows], _results(hands)[rows], 0, hands.count, rng)


def _results(hands: Hands) -> np.ndarray:
    return (hands.table.start + hands.table["shift"]).to_numpy() % hands.count


def _centres(points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """[value, depth]: the mean of the `points` [row, depth] that have each of `values` [row]."""
    return np.stack([points[values == value].mean(0) for value in np.unique(values)])


def _angles(hands: Hands, steps: list[str]) -> pd.DataFrame:
    """At each depth that has a face, each value's angle in both languages, in degrees."""
    rows, face = hands.rows(steps), hands.face
    centres = _centres(hands.points[rows], _results(hands)[rows]).T[face.depths].ravel()
    english = face.angles[face.depths].ravel()
    return pd.DataFrame(
        {
            "depth": np.repeat(face.depths, hands.count),
            "place": np.tile(np.arange(hands.count), len(face.depths)),
            "english": np.degrees(english) % 360,
            "other": np.degrees(np.angle(centres)) % 360,
            "difference": np.degrees(circles.wrap(np.angle(centres) - english)),
            "radius": np.abs(centres),
        }
    )


def _details(hands: Hands, steps: list[str], depth: int, language: design.Language) -> dict[str, Any]:
    angles = _angles(hands, steps)
    judged = angles[angles.depth == depth]
    return {
        "language": language.name,
        "cycle": language.cycle.replace("_", " "),
        "chance": 1 / hands.count,
        "furthest": judged.difference.abs().max(),
        "radius": judged.radius.mean(),
        "ring": circles.is_ring(hands.face.means[depth]),
    }


def _tables(
    setup: Setup, reading: Reading, language: design.Language, claim: Claim, kinds: dict[str, list[str]]
) -> dict[str, Any]:
    hands, depth = reading.english, reading.english.face.judged(claim.parameters["depth"])
    if depth not in hands.face.depths:
        return {}
    kinds = {kind: steps for kind, steps in kinds.items() if steps}
    curves = [(kind, hands, steps) for kind, steps in kinds.items()] + [("twin", reading.twin, ["0"])]
    return {
        "depth": depth,
        "values": list(zip(setup.stimuli["cycles"][language.cycle]["values"], language.values, strict=True)),
        "angles": pd.concat(_angles(hands, steps).assign(kind=kind) for kind, steps in kinds.items()),
        "curves": pd.DataFrame(
            [
                (kind, d, _landed(side, steps, d).value)
                for kind, side, steps in curves
                for d in side.face.depths
            ],
            columns=["kind", "depth", "landed"],
        ),
        "shifts": _shifts(reading, depth),
    }


def _shifts(reading: Reading, depth: int) -> list[dict[str, Any]]:
    """Each kind of prompt: how often it is answered, and lands on the result on either face."""
    hands, table = reading.english, reading.english.table
    plain, starts = hands.rows(["0"]), table.start.to_numpy()
    stated = np.angle(_centres(reading.own_points[plain], starts[plain])[:, depth])
    landed = turning.nearest(np.angle(reading.own_points[:, depth]), stated)
    last = starts + [cycles.parts(steps)[-1] for steps in table.steps]
    outcomes = table.assign(
        english=hands.hits(depth), own=landed == _results(hands), second=landed == last % hands.count
    )
    outcomes["both"] = outcomes.own & outcomes.correct
    shares = outcomes.groupby("steps", sort=False)[["correct", "english", "own", "both", "second"]].mean()
    return [
        {"label": "plain" if steps == "0" else label(steps), "two_steps": "+" in steps, **own}
        for steps, own in shares.to_dict("index").items()
    ]

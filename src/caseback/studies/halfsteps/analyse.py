"""Where half steps land between neighbours that the model answers and holds apart."""

from dataclasses import replace

import numpy as np
import pandas as pd

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim
from caseback.clocks import cycles, units
from caseback.clocks.face import Face, no_face, points_from
from caseback.clocks.hands import Hands
from caseback.maths import between, circles, clusters
from caseback.store.setup import Setup
from caseback.studies.halfsteps import design
from caseback.studies.halfsteps.tables import HalfSteps, Tables, describe
from caseback.studies.study import Analysis

_NO_GAP = 1e-6  # in steps; between neighbours as close as this, there is no place


def analyse(setup: Setup) -> Analysis[Tables]:
    """The claim of each cycle that has half steps, from the captures `faces` and `halfsteps`."""
    captured = setup.captures["halfsteps"]
    table = cycles.table_of(captured)
    measurements = {}
    shown: dict[str, HalfSteps | None] = {}
    for name in design.sets(setup):
        id, in_cycle = f"halfsteps.{name}", (table.cycle == name).to_numpy()
        if in_cycle.any():
            face = Face.of(setup.captures["faces"], name)
            hands = Hands(face, table[in_cycle].reset_index(drop=True), points_from(captured.point)[in_cycle])
            measurements[id], shown[name] = _cycle(hands, setup.claims[id], setup.rng(id))
        else:
            reason = f"The plan has no cycle {name!r} with the formats that these half steps use."
            measurements[id], shown[name] = Measurement(untestable=reason), None
    return Analysis(measurements, Tables(shown))


def measure(counted: pd.DataFrame, count: int, rng: np.random.Generator) -> Measurement:
    """The median `place` of the `counted` half steps among `count` values, and the share in the middle.

    Half steps that snap to either neighbour at random can have a median of 0.5, but none in the middle.
    """
    places, labels = counted.place.to_numpy(), units.labels(counted)
    return Measurement(
        {
            "median": clusters.median(places, labels),
            "middle": units.share(between.in_middle(places), counted),
        },
        {"even": between.against_even_spread(places, labels, count, rng)},
        n=units.count(counted),
    )


def _cycle(hands: Hands, claim: Claim, rng: np.random.Generator) -> tuple[Measurement, HalfSteps | None]:
    face = hands.face
    weaker = hands.table.pivot_table("correct", "set", "role")[["lower", "upper"]].min(axis=1)
    gates = {"plain": face.accuracy, "neighbours": weaker.max()}
    passing = weaker.index[weaker.map(claim.gates["neighbours"].met_by)]
    # No half step has a say in the depth, so all the sets can be judged.
    whole_steps = np.flatnonzero((hands.table.role != "half") & hands.table["set"].isin(passing))
    depth = hands.best_depth(whole_steps, claim.parameters)
    if depth not in face.depths:
        return Measurement(gates=gates, depth=depth, untestable=no_face(depth)), None

    landings = _landings(hands, passing, claim)
    tables = describe(hands, landings, passing, depth)
    judged = landings[landings.depth == depth]
    if judged.answered.any():
        gates["apart"] = judged.gap[judged.answered].median()
    counted = judged[judged.counted]
    if counted.empty:
        reason = "No half step has neighbours that are both answered and far enough apart."
        return Measurement(gates=gates, depth=depth, untestable=reason), tables

    places = counted.place.to_numpy()
    low, high = between.MIDDLE
    details = {
        "outside": ((places < 0) | (places > 1)).mean(),
        "short": (places < low).mean(),
        "long": (places > high).mean(),
        "counted": len(counted),
        "asked": len(judged),
        "radius": counted.radius.mean(),
        "even": between.even_share(hands.count),
        "ring": circles.is_ring(face.means[depth]),
    }
    wordings = hands.table.wording[hands.table["set"] == counted["set"].iloc[0]].unique()
    readings = {"lower": wordings[0], "half": wordings[1], "upper": wordings[2]}
    return replace(
        measure(counted, hands.count, rng), gates=gates, depth=depth, details=details, readings=readings
    ), tables


def _landings(hands: Hands, passing: pd.Index, claim: Claim) -> pd.DataFrame:
    """A row for each half step at each depth that has a face. The `counted` ones pass the gate there."""
    lower, half, upper = ((hands.table.role == role).to_numpy() for role in design.ROLES)
    asked, correct = hands.table[half], hands.table.correct.to_numpy()
    answered = correct[lower] & correct[upper] & asked["set"].isin(passing).to_numpy()
    frames = []
    for depth in hands.face.depths:
        angles = np.angle(hands.points[:, depth])
        gaps = between.gaps(angles[lower], angles[upper], hands.count)
        differ = np.abs(gaps) > _NO_GAP
        places = np.full(len(gaps), np.nan)
        places[differ] = between.places(angles[lower][differ], angles[half][differ], angles[upper][differ])
        apart = np.array([claim.gates["apart"].met_by(gap) for gap in gaps])
        columns = {"gap": gaps, "place": places, "radius": np.abs(hands.points[half, depth])}
        flags = {"answered": answered, "counted": answered & apart & differ}
        frames.append(
            asked[[*cycles.WORDING, "set", "start", "text", "said"]].assign(depth=depth, **columns, **flags)
        )
    return pd.concat(frames, ignore_index=True)

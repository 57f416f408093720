"""Where half steps land between neighbours that the model answers and holds apart."""

from typing import Any

import numpy as np
import pandas as pd

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim
from caseback.clocks.face import Face
from caseback.clocks.hands import Hands
from caseback.maths import between, circles, turning
from caseback.store.setup import Setup
from caseback.studies.halfsteps import design
from caseback.studies.study import Analysis

# Of the histogram. Its outer bars also hold everything beyond them.
EDGES = np.linspace(-0.5, 1.5, 17)
_NO_GAP = 1e-6  # in steps; between neighbours as close as this, there is no place


def analyse(setup: Setup) -> Analysis:
    captured = setup.captures["halfsteps"]
    names = [*(name for name in design.COLUMNS if name != "text"), "correct"]
    table = pd.DataFrame({name: captured[name].values for name in names})
    points = captured.point.values @ np.array([1, 1j])
    measurements, shown = {}, {}
    for id, claim in setup.claims.items():
        assert claim.subject is not None
        own = (table.cycle == claim.subject).to_numpy()
        if own.any():
            face = Face.of(setup.captures["faces"], claim.subject)
            hands = Hands(face, table[own].reset_index(drop=True), points[own])
            measurements[id], shown[claim.subject] = _cycle(hands, claim, setup.rng(id))
        else:
            reason = f"The plan has no cycle {claim.subject!r} with the formats that these half steps use."
            measurements[id], shown[claim.subject] = Measurement(untestable=reason), {}
    return Analysis(measurements, {"cycles": shown})


def _cycle(hands: Hands, claim: Claim, rng: np.random.Generator) -> tuple[Measurement, dict[str, Any]]:
    face, table = hands.face, hands.table
    depth = face.judged(claim.parameters["depth"])
    accuracy = table.pivot_table("correct", "set", "role")
    weaker = accuracy[["lower", "upper"]].min(axis=1)
    gates = {"plain": face.table.correct.mean(), "neighbours": weaker.max()}
    if depth not in face.depths:
        reason = f"At depth {depth} the model has the same state for every value, so it has no face."
        return Measurement(gates=gates, depth=depth, untestable=reason), {}

    passing = weaker.index[weaker.map(claim.gates["neighbours"].met_by)]
    landings = _landings(hands, passing, claim)
    judged = landings[landings.depth == depth]
    if judged.answered.any():
        gates["apart"] = judged.gap[judged.answered].median()
    gated = table["set"].isin(passing).to_numpy()
    tables = {
        "depth": depth,
        "sets": _sets(table, accuracy, judged),
        "histogram": _histogram(landings),
        "curves": _curves(landings[landings.counted]),
        "turns": _turns(hands, gated if gated.any() else ~gated),
        "any_set_passes": gated.any(),
    }
    counted = judged[judged.counted]
    if counted.empty:
        reason = "No half step has neighbours that are both answered and far enough apart."
        return Measurement(gates=gates, depth=depth, untestable=reason), tables

    places, starts = counted.place.to_numpy(), counted.start.to_numpy()
    estimates = {
        "median": between.median_place(places, starts),
        "middle": between.middle_share(places, starts),
    }
    details = {
        "outside": ((places < 0) | (places > 1)).mean(),
        "short": (places < between.MIDDLE[0]).mean(),
        "long": (places > between.MIDDLE[1]).mean(),
        "counted": len(counted),
        "asked": len(judged),
        "radius": counted.radius.mean(),
        "even": between.even_share(hands.count),
        "ring": circles.is_ring(face.means[depth]),
    }
    controls = {"even": between.against_even_spread(places, starts, hands.count, rng)}
    return Measurement(estimates, controls, gates, len(set(starts)), depth, details=details), tables


def _landings(hands: Hands, passing: pd.Index, claim: Claim) -> pd.DataFrame:
    """A row for each half step at each depth that has a face. The `counted` ones pass the gate there."""
    rows = [(hands.table.role == role).to_numpy() for role in design.ROLES]
    asked, correct = hands.table[rows[1]], hands.table.correct.to_numpy()
    answered = correct[rows[0]] & correct[rows[2]] & asked["set"].isin(passing).to_numpy()
    frames = []
    for depth in hands.face.depths:
        lower, half, upper = (np.angle(hands.points[own, depth]) for own in rows)
        gaps = between.gaps(lower, upper, hands.count)
        differ, places = np.abs(gaps) > _NO_GAP, np.full(len(gaps), np.nan)
        places[differ] = between.places(lower[differ], half[differ], upper[differ])
        apart = np.array([claim.gates["apart"].met_by(gap) for gap in gaps])
        columns = {"gap": gaps, "place": places, "radius": np.abs(hands.points[rows[1], depth])}
        flags = {"answered": answered, "counted": answered & apart & differ}
        frames.append(asked[["set", "start"]].assign(depth=depth, **columns, **flags))
    return pd.concat(frames, ignore_index=True)


def _sets(table: pd.DataFrame, accuracy: pd.DataFrame, judged: pd.DataFrame) -> list[dict[str, Any]]:
    """Each set of wordings at the judged depth, over all its half steps, whether they count or not."""
    return [
        {
            "wordings": table.wording[table["set"] == number].unique().tolist(),
            "lower": accuracy.lower[number],
            "upper": accuracy.upper[number],
            "gap": own.gap.median(),
            "median": own.place.median() if own.place.notna().any() else None,
            "counted": int(own.counted.sum()),
            "asked": len(own),
        }
        for number, own in judged.groupby("set")
    ]


def _histogram(landings: pd.DataFrame) -> pd.DataFrame:
    placed = landings.dropna(subset="place")
    bars = np.digitize(placed.place, EDGES[1:-1])
    bounded = placed.assign(low=EDGES[bars], high=EDGES[bars + 1])
    return bounded.groupby(["depth", "low", "high", "counted"]).size().reset_index(name="prompts")


def _curves(counted: pd.DataFrame) -> pd.DataFrame:
    statistics = {"median place": between.median_place, "share in the middle": between.middle_share}
    rows = [
        (series, depth, statistic(own.place.to_numpy(), own.start.to_numpy()).value)
        for series, statistic in statistics.items()
        for depth, own in counted.groupby("depth")
    ]
    return pd.DataFrame(rows, columns=["series", "depth", "value"])


def _turns(hands: Hands, used: np.ndarray) -> pd.DataFrame:
    """The mean turn from the plain prompt, in degrees, for each shift and depth."""
    rows = []
    for shift, own in hands.table[used].groupby("shift"):
        ideal = 2 * np.pi * shift / hands.count
        for depth in hands.face.depths:
            moves = hands.moves[own.index, depth]
            turn = turning.unwrapped(circles.circular_mean(np.angle(moves)), ideal)
            rows.append((shift, depth, np.degrees(turn), np.degrees(ideal), np.abs(moves).mean()))
    return pd.DataFrame(rows, columns=["shift", "depth", "turn", "ideal", "radius"])

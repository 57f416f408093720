"""Whether shifted prompts land on their results, by steps of the right size, and whether two shifts add."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim
from caseback.clocks import units
from caseback.clocks.face import Face, no_face, with_twins_states
from caseback.clocks.hands import Depth, Hands, at
from caseback.clocks.judged import Judged
from caseback.clocks.schema import Cycle, cycles_of
from caseback.clocks.steps import is_double, is_single, label, total
from caseback.maths import intervals, nulls, turning
from caseback.maths.intervals import Estimate, Interval
from caseback.store.setup import Setup
from caseback.studies.study import Analysis
from caseback.studies.turns import refits
from caseback.studies.turns.tables import Tables, Turns, describe, whole_turn


@dataclass(frozen=True)
class _Test:
    """One of the claims that is made of each cycle."""

    name: str
    takes: Callable[[str], bool]  # whether it is about prompts with these `steps`
    needs: str  # the same, in words
    measure: Callable[[Judged, np.random.Generator], Measurement]
    criteria: refits.Criteria | None = None  # those that are read on the face
    limits: Interval = (-np.inf, np.inf)
    by_weights: bool = False  # Such a claim chooses its depth by them, and shows the twin's.

    def kinds(self, hands: Hands) -> list[str]:
        """The `steps` that it takes, of those that were asked."""
        return [steps for steps in hands.accuracy if self.takes(steps)]


def analyse(setup: Setup) -> Analysis[Tables]:
    """The claims of each cycle, from the captures of `faces` and `turns`, and their twins."""
    measurements, described = {}, {}
    for name, cycle in cycles_of(setup).items():
        hands, twin = Hands.of(setup, name), _twins_hands(setup, name, cycle)
        asked = setup.captures["turns"].isel(prompt=setup.captures["turns"].cycle.values == name)
        judged: dict[str, Judged] = {}
        for test in _TESTS:
            id = f"turns.{test.name}.{name}"
            measured, counted = _measured(test, hands, twin, setup.claims[id], setup.rng(id))
            if counted and test.criteria:
                rows = hands.shown(test.kinds(hands), setup.claims[id].gates["shift"])
                values = refits.Refits(hands.face).values(
                    counted, asked.isel(prompt=rows), cycle, test.criteria
                )
                measured = refits.widened(measured, values, test.limits)
            measurements[id] = replace(measured, most=dict.fromkeys(setup.claims[id].more, cycle.wordings))
            judged |= {test.name: counted} if counted else {}
        stated, id = Face.whole(setup.captures["faces"], name).table, f"turns.step.{name}"
        described[name] = shown = describe(hands, stated, setup.claims[f"turns.land.{name}"], cycle, judged)
        if shown and shown.turns:
            details = {**measurements[id].details, **_each_shift(shown.turns)}
            measurements[id] = replace(measurements[id], details=details)
    return Analysis(measurements, Tables(described))


def land(judged: Judged, rng: np.random.Generator) -> Measurement:
    """The share of prompts that land on their result once their start is set aside, against relabelings."""
    hands, table = judged.hands, judged.table
    stayed = hands.landed(judged.depths) == table.start.to_numpy()
    whole = judged.own(turning.nearest(np.angle(hands.points), hands.face.angles)) == hands.results
    # Unturned prompts stray onto a neighbour above chance, so more must arrive than stay at the start.
    control = nulls.against_relabelings(judged.relabeled(rng))
    control = replace(control, cleared=bool(judged.hits.sum() > stayed.sum()))
    possible = hands.possible_hits(judged.depths)
    _, retrial = judged.measured(units.share, landed=judged.hits, possible=possible)

    def estimates(kept: np.ndarray) -> dict[str, Estimate]:
        """Near half a turn, a prompt may miss only because too little was set aside. That refutes nothing."""
        return {"landed": intervals.widest(*retrial.measure(kept).values())}

    readings = {"stayed": units.share(stayed, table), "whole": units.share(whole, table)}
    details = {name: reading.value for name, reading in readings.items()}
    details["radius"] = np.abs(judged.own(hands.points)).mean()
    return Measurement(
        estimates(np.ones(len(table), dtype=bool)),
        {"relabelings": control},
        details=details,
        readings=readings,
        retrial=replace(retrial, measure=estimates),
    )


def step(judged: Judged) -> Measurement:
    """How many steps prompts with a shift of one move, apart from their start. Angles are degrees.

    The `turn` is that of the whole state, in every wording at the named depth.
    """
    hands, depth = judged.hands, judged.fit.depth
    estimates, retrial = judged.measured(units.mean, **_moved(hands, judged.depths))
    turn, moves = whole_turn(hands, depth), hands.moves[:, depth]
    details = {
        "turn": turn.value,
        "ideal": np.degrees(turning.ideal_turn(1, hands.count)),
        "spread": np.degrees(turning.spread(np.angle(moves))),
        "radius": np.abs(moves).mean(),
    }
    return Measurement(estimates, details=details, readings={"turn": turn}, retrial=retrial)


def mixture(judged: Judged) -> Measurement:
    """The weights on the start and the result, and by how much that mixture fits better than any rotation."""
    blend = judged.hands.blend
    mixed, rotated = judged.own(blend.mixture), judged.own(blend.rotation)
    estimates, retrial = judged.measured(units.mean, **weights(judged.hands, judged.depths))
    readings = {"mixed": units.mean(mixed, judged.table), "rotated": units.mean(rotated, judged.table)}
    details = {name: reading.value for name, reading in readings.items()}
    return Measurement(estimates, details=details, readings=readings, retrial=retrial)


def answers(judged: Judged) -> Measurement:
    """The share of two-step prompts that are answered with their sum."""
    table = judged.table
    estimates, retrial = judged.measured(units.share, answered=table.correct.to_numpy())
    second_only = units.share(table.second_only, table)
    details, readings = {"second_only": second_only.value}, {"second_only": second_only}
    return Measurement(estimates, details=details, readings=readings, retrial=retrial)


def _landed(hands: Hands, depth: Depth) -> dict[str, np.ndarray]:
    return {"landed": hands.hits(depth)}


def _moved(hands: Hands, depth: Depth) -> dict[str, np.ndarray]:
    return {"ratio": at(hands.moved, depth)}


def weights(hands: Hands, depth: Depth) -> dict[str, np.ndarray]:
    """The criteria of `mixture`, each [row of table]."""
    blend = hands.blend
    each = {"start": blend.start, "result": blend.result, "lead": blend.mixture - blend.rotation}
    return {name: at(values, depth) for name, values in each.items()}


def _measured(
    test: _Test, hands: Hands, twin: Hands | None, claim: Claim, rng: np.random.Generator
) -> tuple[Measurement, Judged | None]:
    kinds = test.kinds(hands)
    gates = hands.gates(kinds)
    if not kinds:
        return Measurement(gates=gates, untestable=f"No prompt was asked that has {test.needs}."), None
    if all(is_double(steps) and str(total(steps)) not in hands.accuracy for steps in kinds):
        reason = f"No wording asks for {label(str(total(kinds[0])))} as one shift, to set two steps against."
        return Measurement(gates={"plain": gates["plain"]}, untestable=reason), None
    reads_states = "depth" in claim.parameters
    judged = Judged.of(hands, kinds, claim.gates["shift"], claim.parameters if reads_states else _NO_DEPTH)
    judged = replace(judged, by_weight=test.by_weights)
    if reads_states and judged.faceless is not None:
        return Measurement(gates=gates, depth=judged.faceless, untestable=no_face(judged.faceless)), None
    measured, depth = test.measure(judged, rng), judged.fit.depth if reads_states else None
    if test.by_weights and twin and depth in twin.face.depths:
        untrained = test.measure(Judged(twin, {"choose": False, "depth": depth / twin.face.blocks}), rng)
        measured = replace(measured, twin={name: got.value for name, got in untrained.estimates.items()})
    details, gates = {**measured.details, **judged.details}, gates | {"wordings": judged.wordings}
    gates["face"] = units.count(hands.face.table)
    return replace(measured, gates=gates, n=units.count(judged.table), depth=depth, details=details), judged


def _each_shift(turns: Turns) -> dict[str, float]:
    """The whole turn of each shift forwards, as the clock's table gives it, and the share answered."""
    details: dict[str, float] = {}
    for row in turns.means[turns.means.depth == turns.depth].itertuples():
        if row.steps.isdigit():
            details |= {f"turn_{row.steps}": row.turn, f"answered_{row.steps}": row.answered}
    return details


def _twins_hands(setup: Setup, name: str, cycle: Cycle) -> Hands | None:
    """The untrained twin's prompts with a shift of one, on its own face."""
    if not (
        setup.captures.keys() >= {"faces.twin", "turns.twin"} and "state" in setup.captures["turns.twin"]
    ):
        return None
    face, captured = Face.of(with_twins_states(setup.captures), name), setup.captures["turns.twin"]
    rows = captured.cycle.values == name
    return Hands.from_states(face, captured.isel(prompt=rows), cycle) if rows.any() else None


_NO_DEPTH = {"choose": False, "depth": 1.0}
_ONE = (lambda steps: steps == "1"), "a shift of one"
_TESTS = [
    _Test("land", is_single, "a shift", land, _landed, limits=(0, 1)),
    _Test("step", *_ONE, lambda judged, _: step(judged), _moved, by_weights=True),
    _Test("mixture", *_ONE, lambda judged, _: mixture(judged), weights, by_weights=True),
    _Test("compose", is_double, "two steps", land, _landed, limits=(0, 1)),
    _Test("sum", is_double, "two steps", lambda judged, _: answers(judged)),
]

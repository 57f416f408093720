import re

import numpy as np
import planted_cycles as planted
import pytest
from judging import headline, judged
from planted_cycles import JUDGED, STEP, notes, ring, with_turns

from caseback.clocks.hands import Hands
from caseback.maths import schedules, turning
from caseback.report.writing import figures_of


def outcome_of(path, **options):
    return judged("turns", with_turns(notes("turns"), path, **options))


def verdicts(outcome):
    return {id.split(".")[1]: finding.verdict for id, finding in outcome.findings.items()}


def turns_of(outcome):
    return outcome.analysis.tables.cycles["notes"].turns


def schedules_of(outcome):
    return {row.label: row for row in turns_of(outcome).timings}


def test_a_rotation_is_supported_and_its_angles_are_recovered():
    outcome = outcome_of(planted.rotation)
    assert verdicts(outcome) == dict.fromkeys(("land", "step", "compose"), "supported")
    assert "add up: for +1 then +2, 100%" in headline(outcome, "turns.compose.notes")
    means = turns_of(outcome).means
    assert means.depth.min() == 1
    np.testing.assert_allclose(means.turn, means.ideal * planted.progress(means.depth), atol=1.5)
    np.testing.assert_allclose(means.radius, 1, atol=0.03)
    three = schedules_of(outcome)["+3"]
    assert (three.before, three.after, three.manner) == (7, 13, "rotate")


@pytest.mark.parametrize(
    ("path", "manner", "least_radius"),
    [
        (planted.cross_fade, "cross-fade", 0.26),
        (planted.jump, "jump together", 1),
        (planted.staggered_jumps, "jump one by one", None),
    ],
)
def test_other_ways_of_arriving_land_too_and_are_told_from_a_rotation(path, manner, least_radius):
    outcome = outcome_of(path)
    three = schedules_of(outcome)["+3"]
    assert (verdicts(outcome)["land"], three.manner) == ("supported", manner)
    assert least_radius is None or three.least_radius == pytest.approx(least_radius, abs=0.03)


def test_one_step_is_too_short_to_tell_a_rotation_from_a_fade():
    for path in (planted.rotation, planted.cross_fade):
        assert schedules_of(outcome_of(path))["+1"].manner == "move by degrees"


def test_right_answers_with_no_turn_are_refuted():
    outcome = outcome_of(planted.standing_still)
    assert set(verdicts(outcome).values()) == {"refuted"} and not schedules_of(outcome)
    assert "100% nearest their start" in headline(outcome, "turns.land.notes")


def test_noise_neither_lands_nor_turns():
    outcome = outcome_of(planted.noise)
    assert "supported" not in verdicts(outcome).values() and not schedules_of(outcome)
    assert not outcome.findings["turns.land.notes"].controls["relabelings"].beaten


@pytest.mark.parametrize(("size", "verdict"), [(0.6, "refuted"), (0.8, "supported"), (1.4, "refuted")])
def test_a_step_must_be_within_a_quarter_either_way(size, verdict):
    outcome = outcome_of(
        lambda table, start, end, depths, rng: ring(start + size * (end - start) + 0 * depths)
    )
    step = outcome.findings["turns.step.notes"]
    assert (step.verdict, step.estimate) == (verdict, pytest.approx(size, abs=0.02))


@pytest.mark.parametrize("twin_turn", [0, 1])
def test_a_step_shows_the_twins_and_says_when_that_is_as_good(twin_turn):
    step = outcome_of(planted.rotation, twin_turn=twin_turn).findings["turns.step.notes"]
    assert step.twin == pytest.approx(twin_turn, abs=0.02)
    assert ("untrained twin meets" in (step.caveat or "")) == bool(twin_turn)


def test_intervals_count_wordings_and_not_start_values():
    def failing_for(column):
        def path(table, start, end, depths, rng):
            return ring(np.where((table[column] == 0).to_numpy()[:, None], start, end) + 0 * depths)

        return outcome_of(path).findings["turns.land.notes"]

    one_day, one_wording = failing_for("start"), failing_for("synonym")
    assert one_day.n == one_wording.n == 6
    assert one_wording.estimate == pytest.approx(5 / 6) and one_day.estimate == pytest.approx(6 / 7, abs=0.03)
    assert np.ptp(one_day.interval) < np.ptp(one_wording.interval)
    assert one_wording.verdict == "inconclusive" and "turns.settings.wordings" in one_wording.reason


def test_a_format_that_faces_did_not_ask_turns_from_all_the_plain_prompts():
    hands = Hands.of(with_turns(notes("turns"), planted.rotation), "notes")
    elsewhere = Hands(hands.face, hands.table.assign(format=1), hands.points)
    np.testing.assert_allclose(np.angle(elsewhere.moves[:, JUDGED]), hands.ideals, atol=0.15)


def test_applying_only_the_second_step_is_refuted_and_named():
    def second_alone(table, start, end, depths, rng):
        return ring(end - STEP * (table.steps == "1+2").to_numpy()[:, None] + 0 * depths)

    outcome = outcome_of(second_alone, correct=lambda table: table.steps != "1+2", second_only=True)
    assert verdicts(outcome) == {"land": "supported", "step": "supported", "compose": "refuted"}
    (row,) = turns_of(outcome).doubles
    assert (row.landed, row.landed_second, row.answered_second) == (0, 1, 1)


def test_a_wording_that_is_not_answered_is_left_out_wherever_it_lands():
    def answered(table):
        return table.synonym < 4

    def only_there(table, start, end, depths, rng):
        return ring(np.where(answered(table).to_numpy()[:, None], start, end) + 0 * depths)

    # Pooled, a third would be answered and the gate would be shut. Those that land are not let in for it.
    outcome = outcome_of(only_there, correct=answered)
    land = outcome.findings["turns.land.notes"]
    assert (land.estimate, land.n, all(gate.met for gate in land.gates.values())) == (0, 2, True)
    asked = outcome.setup.captures["turns"]
    assert set(asked.synonym.values[asked.steps.values == "1"]) == set(range(12))
    assert set(asked.synonym.values[asked.steps.values != "1"]) == {0, 3}


def test_three_answered_wordings_are_too_few_to_halve():
    land = outcome_of(planted.rotation, correct=lambda table: table.synonym < 3).findings["turns.land.notes"]
    assert land.verdict == "untestable" and "Answered wordings in the judged half: 1" in land.reason


@pytest.mark.parametrize(
    ("answered", "phrase"), [(0, "add notes"), (1, "reliably\N{NO-BREAK SPACE}add notes")]
)
def test_a_model_that_answers_one_wording_is_not_said_to_be_unable(answered, phrase):
    outcome = outcome_of(planted.rotation, correct=lambda table: table.synonym < answered)
    assert (
        outcome.study.notes(outcome.setup, outcome.analysis, outcome.findings).cannot["turns.land.notes"]
        == phrase
    )


def test_a_model_that_answers_nothing_is_asked_one_shift_and_one_illustration():
    asked = outcome_of(planted.rotation, correct=lambda table: False).setup.captures["turns"]
    assert set(asked.synonym.values[asked.steps.values != "1"]) == {0}


@pytest.mark.parametrize(("judged_arrival", "verdict"), [(17, "supported"), (12, "refuted")])
def test_the_depth_is_chosen_by_the_half_that_is_not_judged(judged_arrival, verdict):
    def briefly(table, start, end, depths, rng):
        arrival = np.where(table.synonym % 4 % 3 == 0, judged_arrival, 17)[:, None]
        return ring(np.where(depths == arrival, end, start))

    land = outcome_of(briefly).findings["turns.land.notes"]
    assert (land.depth, land.verdict, land.n) == (17, verdict, 6)


def test_shifts_that_pass_the_end_of_the_cycle_are_read_apart():
    def late_past_the_end(table, start, end, depths, rng):
        return ring(np.where(depths >= np.where(end > 6.5 * STEP, 14, 9), end, start))

    rows = turns_of(outcome_of(late_past_the_end)).wrapping
    assert [(row.wraps, row.prompts, row.arrival) for row in rows if row.label == "+2"] == [
        (False, 30, 9),
        (True, 12, 14),
    ]


def test_only_the_shifts_that_pass_are_judged():
    def one_step_only(table, start, end, depths, rng):
        return ring(start + STEP + 0 * depths)

    outcome = outcome_of(one_step_only, correct=lambda table: table.steps == "1")
    assert verdicts(outcome) == {"land": "supported", "step": "supported", "compose": "untestable"}
    assert outcome.findings["turns.land.notes"].estimate == 1


@pytest.mark.parametrize("failing", [{"plain": False}, {"correct": lambda table: False}])
def test_a_failed_gate_still_shows_what_was_measured(failing):
    for finding in outcome_of(planted.rotation, **failing).findings.values():
        assert (finding.verdict, finding.depth) == ("untestable", JUDGED)
        assert finding.estimate == pytest.approx(1, abs=0.02) and "Accuracy on" in finding.reason


def calculations_in(view):
    yield from (step for step in view.get("transform", ()) if "calculate" in step)
    for part in [*view.get("hconcat", ()), *view.get("layer", ())]:
        yield from calculations_in(part)


def test_the_clock_has_a_dot_for_each_prompt_and_keeps_them_when_the_depth_changes():
    spec = figures_of(outcome_of(planted.rotation))["turns.notes"].to_dict()
    (dots,) = (rows for rows in spec["datasets"].values() if "turns" in rows[0])
    assert [len(row["turns"][JUDGED]) for row in dots] == [42] * 4  # the judged half
    np.testing.assert_allclose(dots[1]["turns"][JUDGED], np.degrees(2 * STEP), atol=5)
    # Vega calculates in place, so a field made from itself would be spoilt by the first move of a control.
    calculations = list(calculations_in(spec))
    assert calculations
    for step in calculations:
        assert step["as"] not in re.findall(r"datum\.(\w+)", step["calculate"])


def test_early_noise_is_not_taken_for_mid_turn():
    ideals, rng = np.full(40, STEP), np.random.default_rng(0)
    turns = ideals[:, None] * np.array([0] * 12 + [0.3, 0.6, 1])
    turns[:, :8] = rng.uniform(-np.pi, np.pi, (40, 8))
    assert (np.median(turning.fractions(turns[:, :8], STEP), axis=0) > 0.5).any()
    assert schedules.halfway(turns, ideals) == 13
    assert schedules.halfway(turns[:, :8], ideals) is None


def test_turns_past_a_half_circle_and_backwards_have_their_fraction():
    for shift in (5, -1, 9):
        ideal = turning.ideal_turn(shift, 7)
        turns = np.angle(np.exp(1j * ideal * np.array([0, 0.5, 1])))
        np.testing.assert_allclose(turning.fractions(turns, ideal), [0, 0.5, 1], atol=1e-9)
    assert [turning.has_fraction(shift, 12) for shift in (0, 5, 6, 12)] == [False, True, False, False]


def test_landing_by_chance_beats_its_relabelings_rarely():
    rng, starts = np.random.default_rng(0), np.repeat(np.arange(5), 6)
    # Prompts with one start land together, as they do in a model.
    tests = [turning.landing_control(rng.integers(5, size=5)[starts], starts, 1, 5, rng) for _ in range(300)]
    assert np.mean([test.p <= 0.05 for test in tests]) <= 0.05
    assert turning.landing_control((starts + 1) % 5, starts, 1, 5, rng).p == pytest.approx(1 / 120)

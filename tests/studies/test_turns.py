import re
from dataclasses import replace

import numpy as np
import planted_cycles as planted
import pytest
from judging import headline, judged
from planted_cycles import JUDGED, STEP, notes, ring, with_turns

from calibration import hands
from caseback.clocks import selection
from caseback.clocks.hands import Hands
from caseback.clocks.judged import Judged
from caseback.maths import blends, circles, nulls, schedules, turning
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
    assert verdicts(outcome) == dict.fromkeys(("land", "step", "compose", "sum"), "supported") | {
        "mixture": "refuted"
    }
    assert "on their circle: for +1 then +2, 100%" in headline(outcome, "turns.compose.notes")
    details = outcome.findings["turns.step.notes"].details
    assert [details[f"turn_{k}"] for k in (1, 2, 3)] == pytest.approx(
        np.degrees(STEP) * np.arange(1, 4), abs=1.5
    )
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
    assert {verdicts(outcome)[claim] for claim in ("land", "step", "mixture", "compose")} == {"refuted"}
    assert verdicts(outcome)["sum"] == "supported" and not schedules_of(outcome)
    assert "100% nearest their start" in headline(outcome, "turns.land.notes")


def test_noise_neither_lands_nor_turns():
    outcome = outcome_of(planted.noise)
    assert [claim for claim, verdict in verdicts(outcome).items() if verdict == "supported"] == ["sum"]
    assert not schedules_of(outcome)
    assert not outcome.findings["turns.land.notes"].controls["relabelings"].beaten


@pytest.mark.parametrize(("size", "verdict"), [(0.6, "refuted"), (0.85, "supported"), (1.4, "refuted")])
def test_a_step_must_be_within_a_quarter_either_way(size, verdict):
    outcome = outcome_of(
        lambda table, start, end, depths, rng: ring(start + size * (end - start) + 0 * depths), noise=0.01
    )
    step = outcome.findings["turns.step.notes"]
    assert (step.verdict, step.estimate) == (verdict, pytest.approx(size, abs=0.04))
    assert step.details["turn"] == pytest.approx(np.degrees(size * STEP), abs=1)


@pytest.mark.parametrize("twin_turn", [0, 1])
def test_a_step_shows_the_twins_and_says_when_that_is_as_good(twin_turn):
    step = outcome_of(planted.rotation, twin_turn=twin_turn).findings["turns.step.notes"]
    assert step.twin == pytest.approx(twin_turn, abs=0.02)
    assert ("untrained twin meets" in (step.caveat or "")) == bool(twin_turn)


def test_intervals_count_wordings_and_not_start_values():
    means = ring(STEP * np.arange(7)) + np.eye(7, planted.WIDTH, 2)

    def failing_for(column):
        def path(table, start, end, depths, rng):
            return means[
                (table.start + table["shift"] * (table[column] != 0)).to_numpy()[:, None] % 7 + 0 * depths
            ]

        return outcome_of(path, means=means, correct=lambda table: table.steps == "1").findings[
            "turns.land.notes"
        ]

    one_day, one_wording = failing_for("start"), failing_for("synonym")
    assert one_day.n == one_wording.n == 12
    assert one_wording.estimate == pytest.approx(11 / 12) and one_day.estimate == pytest.approx(
        6 / 7, abs=0.03
    )
    assert np.ptp(one_day.interval) < np.ptp(one_wording.interval)


@pytest.mark.parametrize(("plane", "verdict"), [(2, "supported"), (0, "refuted")])
def test_on_a_bare_ring_a_kept_start_is_told_from_a_mixture_by_the_state_s_size(plane, verdict):
    """Both lie half a step round, at a radius of 0.9. In the mixture, start and result share one plane."""

    def states(start, end):
        return (np.roll(ring(start), plane, -1) + ring(end)) / 2

    setup = planted.with_turns(
        notes("turns"),
        lambda table, start, end, depths, rng: states(start + 0 * depths, end),
        noise=0.005,
        means=states(*[STEP * np.arange(7)] * 2),
    )
    step = judged("turns", setup).findings["turns.step.notes"]
    assert (step.verdict, step.details["turn"]) == (verdict, pytest.approx(25.7, abs=1))


def test_a_format_that_faces_did_not_ask_turns_from_all_the_plain_prompts():
    asked = Hands.of(with_turns(notes("turns"), planted.rotation), "notes")
    elsewhere = replace(asked, table=asked.table.assign(format=1))
    np.testing.assert_allclose(np.angle(elsewhere.moves[:, JUDGED]), asked.ideals, atol=0.15)


def test_applying_only_the_second_step_is_refuted_and_named():
    def second_alone(table, start, end, depths, rng):
        return ring(end - STEP * (table.steps == "1+2").to_numpy()[:, None] + 0 * depths)

    outcome = outcome_of(second_alone, correct=lambda table: table.steps != "1+2", second_only=True)
    assert [verdicts(outcome)[claim] for claim in ("land", "compose", "sum")] == [
        "supported",
        "refuted",
        "refuted",
    ]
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
    assert (land.estimate, land.n, all(gate.met for gate in land.gates.values())) == (0, 4, True)
    asked = outcome.setup.captures["turns"]
    assert set(asked.synonym.values[asked.steps.values == "1"]) == set(range(12))
    assert set(asked.synonym.values[asked.steps.values != "1"]) == {0, 1, 2, 3}


def test_one_answered_wording_is_too_few_to_cross_fit():
    land = outcome_of(planted.rotation, correct=lambda table: table.synonym < 1).findings["turns.land.notes"]
    assert land.verdict == "untestable" and "Answered wordings: 1" in land.reason


def test_two_steps_are_gated_on_the_one_shift_that_equals_their_sum():
    def verdict(failed):
        return verdicts(outcome_of(planted.rotation, correct=lambda table: table.steps != failed))["compose"]

    assert (verdict("3"), verdict("2")) == ("untestable", "supported")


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


@pytest.mark.parametrize(("arrival", "other", "verdict"), [(17, None, "supported"), (12, 12, "refuted")])
def test_each_fold_is_judged_at_the_depth_that_the_other_chose(arrival, other, verdict):
    def briefly(table, start, end, depths, rng):
        return ring(np.where(depths == np.where(selection.folds(table), 17, arrival)[:, None], end, start))

    outcome = outcome_of(briefly)
    land = outcome.findings["turns.land.notes"]
    assert (land.depth, land.details["other_depth"], land.verdict, land.n) == (17, other, verdict, 12)
    assert ("judged at depth 12" in headline(outcome, land.id)) == bool(other)
    assert land.estimate == float(verdict == "supported")


def test_the_page_gives_each_claim_s_own_numbers():
    outcome = outcome_of(planted.rotation, noise=0.03)
    step, turns = outcome.findings["turns.step.notes"], turns_of(outcome)
    curves = outcome.study.curves(outcome.analysis)
    (row,) = (
        curves["turns.notes.fraction"]
        .frame.query("steps == '1' and series == 'without the start' and depth == @step.depth")
        .itertuples()
    )
    assert step.details["other_depth"] is None
    assert row.value == pytest.approx(step.estimate)
    assert step.interval[0] < row.low < row.high < step.interval[1]  # Only the finding allows for the face.
    (row,) = turns.means.query("steps == '1' and depth == @step.depth").itertuples()
    assert row.turn == pytest.approx(step.details["turn"])
    assert row.start == pytest.approx(outcome.findings["turns.mixture.notes"].estimate)
    told = outcome.study.notes(outcome.setup, outcome.analysis, outcome.findings)
    landings = told.prompts["turns.compose.notes"]
    assert (landings["lands on"] == landings.answer).mean() == pytest.approx(
        outcome.findings["turns.compose.notes"].estimate
    )
    (landmark,), timing = told.landmarks, turns.timings[0]
    assert (landmark.at[0], landmark.at[-1] + 1) == (timing.before, timing.after) and not told.cannot


@pytest.mark.parametrize(("count", "shift"), [(7, 1), (7, 3), (12, 1), (12, 6), (12, -1)])
def test_a_blend_recovers_the_start_that_is_kept_and_the_offset(count, shift):
    """The start has a direction for each value. The answer has a ring too, so it weighs more there."""
    starts, angles = np.arange(count), circles.ideal_angles(count)
    answer = np.column_stack([np.eye(count), np.cos(angles), np.sin(angles)])

    def states(steps):
        joined = np.hstack([np.eye(count), answer[(starts + steps) % count]])
        return (joined - joined.mean(0)) / np.sqrt(joined.var(0).sum())

    blend, offset = blends.fitted(states(shift)[:, None] + 5, states(0)[None], starts, shift, 0, np.ones(1))
    assert blend.steps.item() == pytest.approx(shift % count, abs=0.03)
    assert blend.kept.item() == pytest.approx(1 / (2 + count / 2), abs=0.03)
    assert np.abs((offset - 5) @ states(0).T).max() < 0.02


def test_shifts_that_pass_the_end_of_the_cycle_are_read_apart():
    def late_past_the_end(table, start, end, depths, rng):
        return ring(np.where(depths >= np.where(end > 6.5 * STEP, 14, 9), end, start))

    rows = turns_of(outcome_of(late_past_the_end)).wrapping
    assert [(row.wraps, row.prompts, row.arrival) for row in rows if row.label == "+2"] == [
        (False, 60, 9),
        (True, 24, 14),
    ]


def test_only_the_shifts_that_pass_are_judged():
    def one_step_only(table, start, end, depths, rng):
        return ring(start + STEP + 0 * depths)

    outcome = outcome_of(one_step_only, correct=lambda table: table.steps == "1")
    assert [verdicts(outcome)[claim] for claim in ("land", "step", "compose")] == ["supported"] * 2 + [
        "untestable"
    ]
    asked = outcome.setup.captures["turns"]
    assert set(asked.synonym.values[asked.steps.values != "1"]) == {0}  # The scout answers nothing more.
    assert outcome.findings["turns.land.notes"].estimate == 1


@pytest.mark.parametrize("failing", [{"plain": False}, {"correct": lambda table: False}])
def test_a_failed_gate_still_shows_what_was_measured(failing):
    findings = outcome_of(planted.rotation, **failing).findings
    assert {finding.verdict for finding in findings.values()} == {"untestable"}
    for finding in (findings[f"turns.{claim}.notes"] for claim in ("land", "step", "compose")):
        assert (finding.verdict, finding.depth) == ("untestable", JUDGED)
        assert finding.estimate == pytest.approx(1, abs=0.05) and "Accuracy on" in finding.reason


def calculations_in(view):
    yield from (step for step in view.get("transform", ()) if "calculate" in step)
    for part in [*view.get("hconcat", ()), *view.get("layer", ())]:
        yield from calculations_in(part)


def test_the_clock_has_a_dot_for_each_prompt_and_keeps_them_when_the_depth_changes():
    spec = figures_of(outcome_of(planted.rotation))["turns.notes"].to_dict()
    (dots,) = (rows for rows in spec["datasets"].values() if "turns" in rows[0])
    assert [len(row["turns"][JUDGED]) for row in dots] == [84] * 4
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


def test_the_best_of_many_depths_of_noise_beats_its_relabelings_rarely():
    """Prompts with one start land together at each depth, as they do in a model, so both folds are misled."""
    rng, table = np.random.default_rng(0), hands.days("1")
    luck = (rng.integers(7, size=(7, hands.DEPTHS))[table.start] for _ in range(40))
    judged = [Judged(hands.turned(table, steps), hands.RULE) for steps in luck]
    scores = [one.relabeled(rng) for one in judged]
    assert [score[0] for score in scores] == pytest.approx([one.hits.mean() for one in judged])
    assert np.mean([score[0] for score in scores]) > 2 / 7
    assert sum(nulls.against_relabelings(score).p <= 0.05 for score in scores) <= 3


def test_two_steps_that_cannot_be_tested_show_a_wrong_answer_to_their_sum():
    outcome = outcome_of(planted.rotation, correct=lambda table: (table.steps == "1") & (table.synonym > 0))
    told = outcome.study.notes(outcome.setup, outcome.analysis, outcome.findings)
    assert "up 3" in told.examples["turns.compose.notes"].prompt

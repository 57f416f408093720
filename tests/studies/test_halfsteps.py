"""The verdicts on mechanisms and impostors are tested by calibration/worlds/halfsteps.py."""

import numpy as np
import pytest
import tiny
from judging import captured, headline, holding, judged, planned

import caseback
from calibration import running
from calibration.worlds import clockwork
from calibration.worlds.clockwork import Mechanism, code
from calibration.worlds.halfsteps import placed
from caseback.clocks import cycles
from caseback.maths import between
from caseback.planning import catalogue
from caseback.report.writing import figures_of
from caseback.store.setup import Setup
from caseback.studies.halfsteps import design

SEASONS = {
    "values": ["spring", "summer", "autumn", "winter"],
    "formats": [{"line": "{start}, {wording}: {result}", "wordings": {"0": ["now"], "1": ["next"]}}],
}
WEEKS = [{"format": 1, "lower": 1, "wordings": ["in 12 weeks", "in 18 weeks", "in 24 weeks"]}]
WRITTEN = planned("halfsteps").stimuli["halfsteps"]


def setup_of(mechanism, sets=None, **settings):
    """Five sets of the days, unless others are given."""
    changes = {"settings": {"wordings": 5} | settings, "halfsteps": sets or {"hours": False}}
    plan = running.quick_plan("halfsteps", 0, {"halfsteps": changes})
    setup = Setup(plan.studies["halfsteps"])
    return holding(setup, clockwork.captured(plan, mechanism, 0, design.lines(setup)))


def outcome_of(*arguments, **settings):
    outcome = judged("halfsteps", setup_of(*arguments, **settings))
    assert all(headline(outcome, id) for id in outcome.findings)
    return outcome


def striding(stride):
    return lambda asked, made: code(asked.start + stride * asked.shift * made, asked.count)


def test_parts_of_a_step_are_found_at_their_planted_places():
    outcome = outcome_of(Mechanism(placed(lambda part, asked: part + 0.06), kept=0))
    half, quarters = (outcome.findings[f"halfsteps.{id}"] for id in ("days", "quarters.days"))
    assert (half.verdict, half.depth, half.n) == ("supported", 8, 5)
    assert (half.details["outside"], half.details["ring"]) == (0, True)
    found = [half.estimate, quarters.details["early"], quarters.details["late"]]
    assert found == pytest.approx([0.56, 0.31, 0.81], abs=0.03)
    # The control tests another statistic than the median.
    assert (half.p, half.controls["even"].p) == (None, pytest.approx(1 / 32))
    shown = outcome.analysis.tables.cycles["days"]
    turns = shown.turns.turn[shown.turns.depth == 8].tolist()
    assert turns == pytest.approx(360 / 7 * np.array([1, 1.56, 2]), abs=2)
    assert shown.curves["median place"][8].value == half.estimate
    grades = shown.grades.groupby("asked").place.median()
    assert grades[[0.25, 0.5, 0.75]].tolist() == pytest.approx([found[1], found[0], found[2]])
    notes = outcome.study.notes(outcome.setup, outcome.analysis, outcome.findings)
    assert len(notes.prompts["halfsteps.days"]) == half.details["counted"]
    assert "“One and a half days after” between “One day after”" in headline(outcome, "halfsteps.days")
    assert "no half steps of the hours" in outcome.findings["halfsteps.contrast"].reason
    assert all(chart.to_dict() for chart in figures_of(outcome).values())


@pytest.mark.parametrize(("place", "side"), [(0.03, "short"), (1.4, "outside")])
def test_half_steps_that_snap_or_overshoot_are_refuted(place, side):
    finding = outcome_of(Mechanism(placed(lambda *_: place), kept=0)).findings["halfsteps.days"]
    assert (finding.verdict, finding.details[side]) == ("refuted", 1)
    assert finding.estimate == pytest.approx(place, abs=0.03)


@pytest.mark.parametrize(
    ("mechanism", "gate"),
    [
        (Mechanism(striding(0.3)), "apart"),
        (Mechanism(striding(-1)), "apart"),
        (Mechanism(answers=lambda asked: asked.shift != 2), "neighbours"),
        (Mechanism(answers=lambda asked: asked.shift != 0), "plain"),
    ],
)
def test_each_gate_closes_and_the_half_steps_are_still_shown(mechanism, gate):
    outcome = outcome_of(mechanism, wordings=2)
    for id in ("halfsteps.days", "halfsteps.quarters.days"):
        assert outcome.findings[id].verdict == "untestable"
        assert [name for name, result in outcome.findings[id].gates.items() if not result.met] == [gate]
    assert outcome.analysis.tables.cycles["days"].histogram.prompts.sum() > 0


def test_a_model_that_fails_the_screen_is_asked_one_set_and_a_few_prompts():
    asked = setup_of(Mechanism(answers=lambda asked: asked.shift != 2), wordings=8).captures["halfsteps"]
    assert np.bincount(asked["set"]).tolist() == [5 * 7, 3, 3, 3]
    assert set(asked["shift"].values[asked.screen.values]) == {2}


def test_one_set_that_passes_the_screen_opens_the_rest_and_the_others_are_drawn_but_not_counted():
    sets = [WRITTEN["days"][0] | {"lower": 2}, *WRITTEN["days"][1:6]]
    mechanism = Mechanism(answers=lambda asked: asked.shift != 3)
    outcome = outcome_of(mechanism, {"hours": False, "days": sets}, wordings=6)
    finding, bars = outcome.findings["halfsteps.days"], outcome.analysis.tables.cycles["days"].histogram
    assert (finding.verdict, finding.details["counted"], finding.details["asked"]) == ("supported", 35, 42)
    assert bars[bars.depth == 8].groupby("counted").prompts.sum().to_dict() == {True: 35, False: 7}


def test_sets_with_no_quarters_leave_only_that_claim_untestable():
    sets = [{key: one[key] for key in ("format", "lower", "wordings")} for one in WRITTEN["days"][:5]]
    findings = outcome_of(Mechanism(), {"hours": False, "days": sets}).findings
    assert findings["halfsteps.days"].verdict == "supported"
    assert "Give them `quarters`" in findings["halfsteps.quarters.days"].reason


def test_the_examples_show_only_whole_steps_of_other_values_and_those_of_hours_wrap():
    for seed in range(2):
        table = design.items(Setup(planned("halfsteps").plan.model_copy(update={"seed": seed})))
        for (cycle, *_), prompts in table.groupby(["cycle", *cycles.WORDING, "draw"]):
            (examples,) = set(prompts.text.str.rpartition("\n")[0])
            assert not any(text.rpartition("\n")[2] in examples for text in prompts.text)
            shown = prompts.groupby("role").wording.first().map(examples.__contains__)
            assert set(shown.index[shown]) == ({"lower", "upper"} if cycle == "hours" else set())
            assert ("12:" in examples or "twelve" in examples) == (cycle == "hours")


def test_the_depth_is_where_the_whole_steps_land_whatever_the_half_steps_do():
    def states(asked, made):
        made = np.where(np.arange(len(made)) == 6, asked.shift % 1 == 0, asked.shift % 1 != 0)
        return clockwork.rotated(asked, made)

    finding = outcome_of(Mechanism(states, kept=0)).findings["halfsteps.days"]
    assert (finding.depth, finding.verdict) == (6, "refuted")


def test_half_steps_of_an_absent_cycle_do_no_harm():
    findings = outcome_of(Mechanism(), {"hours": False, "seasons": WEEKS}).findings
    assert findings["halfsteps.days"].verdict == "supported"
    assert "no cycle 'seasons'" in findings["halfsteps.seasons"].reason


def test_a_difference_of_shares_adds_the_margins_of_both():
    spread, same = np.array([0.2, 0.4, 0.5, 0.6, 0.8]), np.full(5, 0.5)
    one, both = (between.difference(spread, other) for other in (same, spread))
    assert both.value == 0 and np.divide(both.bounds, one.bounds) == pytest.approx([np.sqrt(2)] * 2)
    rng = np.random.default_rng(0)
    assert between.against_dealing(spread + 1, spread, rng).p == pytest.approx(1 / 252, abs=0.004)
    assert between.against_dealing(spread, spread, rng).p > 0.4


def test_the_best_case_has_no_bounds_with_four_sets():
    for count, bounded in ((4, False), (5, True)):
        best = catalogue.find("halfsteps").best_case(planned("halfsteps", wordings=count))
        assert best.keys() == planned("halfsteps").claims.keys()
        assert bool(best["halfsteps.hours"]["median"].bounds) == bounded


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"wordings": ["a", "b"]}, "three different wordings"),
        ({"wordings": ["a", "b", "a"]}, "three different wordings"),
        ({"quarters": ["a"]}, "two further wordings"),
        ({"quarters": ["a", "in 18 weeks"]}, "two further wordings"),
        ({"format": 0}, r"days\[1\].format"),
        ({"lower": 1.5}, "whole number"),
        ({"lowest": 1}, "Did you mean 'lower'"),
    ],
)
def test_a_malformed_set_is_refused_by_its_place(change, message):
    with pytest.raises(caseback.CasebackError, match=message):
        design.items(planned("halfsteps", {"halfsteps": {"days": [WEEKS[0] | change]}}))


def test_a_part_of_a_step_ends_where_its_neighbours_do_and_has_no_answer():
    model, setup = tiny.model("qwen3"), planned("halfsteps", examples=1, wordings=1)
    faces = captured("faces", model, planned("faces", examples=1, wordings=1)).captures
    capture = captured("halfsteps", model, Setup(setup.plan, faces)).captures["halfsteps"]
    last = np.array([ids[ids >= 0][-1] for ids in capture.prompt_ids.values]).reshape(-1, 5)
    assert (last == last[:, :1]).all()
    parts = capture.isel(prompt=~np.isin(capture.role, design.NEIGHBOURS))
    assert set(parts.answer.values) == {""} and not parts.correct.any()
    assert capture.span.shape == (5 * (6 + 7), model.blocks + 1, 12)


@pytest.mark.slow
def test_a_users_own_cycle_and_half_steps_run_and_verify(tmp_path):
    plan = {
        "faces": {"cycles": {"days": False, "months": False, "hours": False, "seasons": SEASONS}},
        "halfsteps": {"halfsteps": {"seasons": WEEKS}},
    }
    finished = caseback.run(
        tiny.model("llama"), ["halfsteps", "languages"], tmp_path, plan=plan, progress=False
    )
    assert not finished.failed
    assert not finished.finding("halfsteps.seasons").gates["neighbours"].met
    assert "another language" in finished.finding("languages.stated.zh").reason
    assert 'id="figure-halfsteps.seasons"' in finished.page.read_text(encoding="utf-8")
    assert caseback.verify(tmp_path)

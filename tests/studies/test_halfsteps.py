import numpy as np
import pytest
import tiny
from judging import captured, headline, holding, judged, planned
from planted_states import JUDGED, captured_from, counts, nowhere, on_circle, on_line, reader

import caseback
from caseback.clocks import cycles
from caseback.report.writing import figures_of
from caseback.store.setup import Setup
from caseback.studies.halfsteps import design

SEASONS = {
    "values": ["spring", "summer", "autumn", "winter"],
    "formats": [{"line": "{start}, {wording}: {result}", "wordings": {"0": ["now"], "1": ["next"]}}],
}
WEEKS = [{"format": 1, "lower": 1, "wordings": ["in 12 weeks", "in 18 weeks", "in 24 weeks"]}]


def landing(place, shape=on_circle, stride=1):
    """States whose half steps lie at `place(count)` between neighbours that are `stride` steps apart."""

    def planted(table):
        shifts = table["shift"].to_numpy(dtype=float)
        moved = np.where(shifts % 1, np.floor(shifts) + place(len(table)), shifts)
        return shape(table.start + stride * moved, counts(table))

    return planted


def outcome_of(planted, setup=None, **options):
    read = reader(planted, np.random.default_rng(0), **options)
    outcome = judged("halfsteps", captured_from("halfsteps", setup or planned("halfsteps"), read))
    assert all(headline(outcome, id) for id in outcome.findings)
    return outcome


def verdicts(outcome):
    return {finding.verdict for finding in outcome.findings.values()}


@pytest.mark.parametrize("place", [0.4, 0.56])
def test_half_steps_that_interpolate_are_supported_at_their_planted_angles(place):
    outcome = outcome_of(landing(lambda _: place))
    for name, step in (("hours", 30), ("days", 360 / 7)):
        finding, turns = (
            outcome.findings[f"halfsteps.{name}"],
            outcome.analysis.tables.cycles[name].turns,
        )
        assert (finding.verdict, finding.depth, finding.n) == ("supported", JUDGED, 5)
        assert finding.estimate == pytest.approx(place, abs=0.03)
        assert (finding.details["outside"], finding.details["ring"]) == (0, True)
        assert turns.turn[turns.depth == JUDGED].tolist() == pytest.approx(
            step * np.array([1, 1 + place, 2]), abs=1
        )
        assert 0 not in set(turns.depth)


@pytest.mark.parametrize(("place", "side"), [(0.03, "short"), (0.9, "long"), (1.3, "outside")])
def test_half_steps_that_snap_or_overshoot_are_refuted(place, side):
    for finding in outcome_of(landing(lambda _: place)).findings.values():
        assert (finding.verdict, finding.details[side]) == ("refuted", 1)
        assert finding.estimate == pytest.approx(place, abs=0.03)


def test_snapping_either_way_is_refuted_though_its_median_is_midway():
    def planted(table):
        return landing(lambda _: table.draw.to_numpy() % 2)(table)

    for finding in outcome_of(planted, planned("halfsteps", draws=2)).findings.values():
        assert finding.criteria["median"].met
        assert (finding.verdict, finding.criteria["middle"].value) == ("refuted", 0)


def test_an_even_spread_is_not_supported():
    outcome = outcome_of(landing(np.random.default_rng(1).random), planned("halfsteps", draws=3))
    assert verdicts(outcome) == {"inconclusive"}


def test_the_finding_takes_no_p_from_the_control_of_another_statistic():
    finding = outcome_of(landing(lambda _: 0.5)).findings["halfsteps.days"]
    assert (finding.p, finding.null) == (None, None)
    assert finding.controls["even"].p == pytest.approx(1 / 32)


def test_noise_is_not_supported():
    assert "supported" not in verdicts(outcome_of(nowhere))


def test_a_line_is_not_taken_for_a_circle():
    for finding in outcome_of(landing(lambda _: 0.5, on_line)).findings.values():
        assert finding.verdict == "untestable"
        assert not finding.gates["apart"].met


@pytest.mark.parametrize(
    ("planted", "answered", "gate"),
    [
        (landing(lambda _: 0.5, stride=0.3), lambda table: True, "apart"),
        (landing(lambda _: 0.5, stride=-1), lambda table: True, "apart"),
        (landing(lambda _: 0.5), lambda table: table["shift"] != 2, "neighbours"),
        (landing(lambda _: 0.5), lambda table: table["shift"] != 0, "plain"),
    ],
)
def test_each_gate_closes_and_the_half_steps_are_still_shown(planted, answered, gate):
    outcome = outcome_of(planted, answered=answered)
    for id, finding in outcome.findings.items():
        assert finding.verdict == "untestable"
        assert [name for name, result in finding.gates.items() if not result.met] == [gate]
        assert outcome.analysis.tables.cycles[id.split(".")[1]].histogram.prompts.sum() > 0


def test_a_format_that_is_not_answered_is_drawn_but_not_counted():
    def planted(table):
        return landing(lambda _: np.where(table["format"] != 1, 0.5, 1.0))(table)

    outcome = outcome_of(
        planted,
        planned("halfsteps", wordings=6),
        answered=lambda table: (table["format"] != 1) | (table["shift"] == 0),
    )
    finding, bars = (
        outcome.findings["halfsteps.hours"],
        outcome.analysis.tables.cycles["hours"].histogram,
    )
    assert (finding.verdict, finding.details["counted"], finding.details["asked"]) == ("supported", 60, 72)
    assert bars[bars.depth == JUDGED].groupby("counted").prompts.sum().to_dict() == {True: 60, False: 12}
    assert all(chart.to_dict() for id, chart in figures_of(outcome).items() if "hours" in id)


def test_no_example_states_a_start_value_or_a_half_step_and_hours_are_shown_in_minutes():
    for seed in range(5):
        setup = planned("halfsteps", draws=3)
        table = design.items(Setup(setup.plan.model_copy(update={"seed": seed})))
        for (cycle, *_), prompts in table.groupby(["cycle", *cycles.WORDING, "draw"]):
            (examples,) = set(prompts.text.str.rpartition("\n")[0])
            starts = tuple(
                text.splitlines()[-1].partition(wording)[0]
                for text, wording in prompts[["text", "wording"]].values
            )
            assert [line.startswith(starts) for line in examples.splitlines()] == [False] * 5
            shown = [wording in examples for wording in prompts.wording.unique()]
            assert shown == [cycle == "hours", False, cycle == "hours"]


def test_the_depth_is_where_the_whole_steps_land_whatever_the_half_steps_do():
    setup = captured_from(
        "halfsteps", planned("halfsteps"), reader(landing(lambda _: 0.5), np.random.default_rng(0))
    )
    capture = setup.captures["halfsteps"]
    point, half = capture.point.values.copy(), capture.role.values == "half"
    point[~half, 7:] *= -1
    point[half, 6] *= -1
    moved = holding(setup, {"halfsteps": capture.assign(point=(capture.point.dims, point))})
    finding = judged("halfsteps", moved).findings["halfsteps.days"]
    assert (finding.depth, finding.verdict) == (6, "refuted")


def test_half_steps_of_an_absent_cycle_do_no_harm():
    kept = {name: c for name, c in planned("faces").stimuli["cycles"].items() if name != "hours"}
    findings = outcome_of(landing(lambda _: 0.5), planned("halfsteps", {"cycles": kept})).findings
    assert findings["halfsteps.days"].verdict == "supported"
    assert "no cycle 'hours'" in findings["halfsteps.hours"].reason


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"wordings": ["a", "b"]}, "three different wordings"),
        ({"wordings": ["a", "b", "a"]}, "three different wordings"),
        ({"format": 0}, r"days\[1\].format"),
        ({"lower": 1.5}, "whole number"),
        ({"lowest": 1}, "Did you mean 'lower'"),
    ],
)
def test_a_malformed_set_is_refused_by_its_place(change, message):
    with pytest.raises(caseback.CasebackError, match=message):
        design.items(planned("halfsteps", {"halfsteps": {"days": [WEEKS[0] | change]}}))


def test_a_half_step_ends_where_its_neighbours_do_and_has_no_answer():
    model, setup = tiny.model("qwen3"), planned("halfsteps", examples=1)
    faces = captured("faces", model, planned("faces", examples=1)).captures
    capture = captured("halfsteps", model, Setup(setup.plan, faces)).captures["halfsteps"]
    last = [ids[ids >= 0][-1] for ids in capture.prompt_ids.values]
    assert last[0::3] == last[1::3] == last[2::3]
    assert set(capture.answer.values[1::3]) == {""}
    assert capture.point.shape == (3 * 5 * (12 + 7), model.blocks + 1, 2)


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

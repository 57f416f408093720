import copy

import numpy as np
import pandas as pd
import pytest
import tiny
from judging import headline, judged, planned
from planted_states import JUDGED, WIDTH, captured_from, counts, nowhere, on_circle, on_line, reader

import caseback
from caseback.charts import clock
from caseback.maths import circles
from caseback.report.writing import figures_of
from caseback.store.setup import Setup
from caseback.studies.languages import design, preview

STEP = 360 / 7


def shared(table):
    return on_circle(table.start + table["shift"], counts(table))


def by_language(**planters):
    """English, and any language that is not named, lies on the shared circle."""
    return lambda table: planters.get(table.language.iloc[0] if "language" in table else "en", shared)(table)


def outcome_of(planted, twin=nowhere, setup=None, **options):
    rng = np.random.default_rng(0)
    readers = reader(planted, rng, **options), reader(twin, rng)
    outcome = judged(
        "languages",
        captured_from("languages", setup or planned("languages", wordings=6, longest=3), *readers),
    )
    assert all(headline(outcome, id) for id in outcome.findings)
    return outcome


def verdicts(outcome, code):
    return [outcome.findings[f"languages.{kind}.{code}"].verdict for kind in ("stated", "computed")]


def shifts(outcome, code):
    return pd.DataFrame(outcome.analysis.tables.languages[code].rings.shifts).set_index("label")


@pytest.fixture(scope="module")
def mixed():
    return outcome_of(
        by_language(
            zh=lambda table: 0.5 * on_circle(table.start + table["shift"] + 0.3, 7),
            es=lambda table: on_circle(table.start + table["shift"], 7, plane=1),
            fr=lambda table: on_circle(table.start + table["shift"] + 1, 7),
            de=lambda table: on_circle(table.start, 7),
        )
    )


def test_a_shared_circle_is_supported_with_its_planted_offset_and_radius(mixed):
    assert verdicts(mixed, "zh") == ["supported", "supported"]
    finding, angles = (
        mixed.findings["languages.stated.zh"],
        mixed.analysis.tables.languages["zh"].rings.angles,
    )
    assert (finding.estimate, finding.n, finding.depth) == (1, 6, JUDGED)
    assert finding.details["radius"] == pytest.approx(0.5, abs=0.02)
    assert angles.difference[angles.depth == JUDGED].tolist() == pytest.approx([0.3 * STEP] * 14, abs=4)
    assert "Chinese days land on the English circle" in headline(mixed, finding.id)


def test_a_circle_of_the_languages_own_is_not_the_english_one(mixed):
    assert "supported" not in verdicts(mixed, "es")
    assert mixed.findings["languages.stated.es"].details["radius"] < 0.05
    assert set(shifts(mixed, "es").native) == {1}
    assert not mixed.findings["languages.stated.es"].controls["unrelated"].beaten


def test_the_table_gives_each_claim_s_share_in_its_wordings_at_its_depth(mixed):
    for code in ("zh", "es", "de"):
        finding, plain = mixed.findings[f"languages.stated.{code}"], shifts(mixed, code).loc["plain"]
        assert (plain.english, plain.wordings) == (pytest.approx(finding.estimate), finding.n)
        assert plain.depths[0] == finding.depth


def test_a_ring_in_an_unrelated_plane_seldom_beats_its_control():
    rng, ring = np.random.default_rng(0), on_circle(np.arange(7), 7)[:, :2]
    tests = [circles.against_any_plane(ring @ rng.normal(size=(2, 7)), np.arange(7)) for _ in range(1000)]
    assert 0.03 < np.mean([test.p <= 0.05 for test in tests]) < 0.07
    assert circles.against_any_plane(np.eye(7), np.arange(7)).p < 1e-6


def test_no_rotation_is_fitted_between_the_languages(mixed):
    assert verdicts(mixed, "fr") == ["refuted", "refuted"]
    angles = mixed.analysis.tables.languages["fr"].rings.angles.query("kind == 'stated' and depth == @JUDGED")
    assert angles.difference.tolist() == pytest.approx([STEP] * 7, abs=3)


def test_a_hand_that_stays_at_the_start_is_stated_but_not_computed(mixed):
    assert verdicts(mixed, "de") == ["supported", "refuted"]


def test_the_figures_are_valid(mixed):
    drawn = figures_of(mixed)
    assert len(drawn) == 4 + 2
    assert all(drawn[f"languages.{id}"].to_dict() for id in ("rings.zh", "stated", "computed"))


def test_noise_is_not_supported():
    assert "supported" not in {finding.verdict for finding in outcome_of(nowhere).findings.values()}


def test_a_shared_line_is_not_called_a_circle():
    marks = np.random.default_rng(1).normal(0, 0.15, (12, WIDTH))

    def line(table):
        results = (table.start + table["shift"]).to_numpy() % counts(table)
        return on_line(results, counts(table)) + marks[results]

    outcome = outcome_of(line)
    assert "do not form a ring" in headline(outcome, "languages.stated.zh")


def test_what_the_twin_shares_too_is_not_supported():
    finding = outcome_of(shared, twin=shared).findings["languages.stated.de"]
    assert (finding.verdict, finding.estimate, finding.details["twin"]) == (
        "inconclusive",
        1,
        pytest.approx(1),
    )
    assert finding.controls["relabelings"].beaten


def test_only_what_is_answered_is_judged():
    def one_step(table):
        return on_circle(table.start + (table["shift"] > 0), 7)

    def answered(table):
        return table["shift"].isin(
            {"zh": [0, 1], "fr": []}.get(table.get("language", table.cycle).iloc[0], [0])
        )

    outcome = outcome_of(by_language(zh=one_step), answered=answered)
    assert verdicts(outcome, "zh") == ["supported", "supported"]
    assert outcome.findings["languages.computed.zh"].details["shifts"] == "+1"
    assert verdicts(outcome, "es") == ["supported", "untestable"]
    assert outcome.findings["languages.computed.es"].estimate == 1
    assert verdicts(outcome, "fr") == ["untestable", "untestable"]


def test_french_examples_teach_no_preposition():
    french = design.items(planned("languages", wordings=48)).query("language == 'fr'")
    assert not french.text.str.contains(r"\ben (?:janv|févr|mars|avril|mai|jui|août|sept|oct|nov|déc)").any()


def test_two_steps_that_apply_only_the_second_shift_are_seen():
    outcome = outcome_of(
        by_language(zh=lambda table: on_circle(table.start + table.steps.str[-1].astype(int), 7))
    )
    columns = ["english", "native", "both", "second"]
    assert shifts(outcome, "zh").loc["+2 then +1", columns].tolist() == [0, 0, 0, 1]
    assert shifts(outcome, "es").loc["+2 then +1", columns].tolist() == [1, 1, 1, 0]


def test_no_example_names_a_value_that_is_asked_about():
    plan = planned("languages", draws=3).plan
    for seed in range(5):
        setup = Setup(plan.model_copy(update={"seed": seed}))
        for code, prompts in design.items(setup).groupby("language"):
            for examples in set(prompts.text.str.rpartition("\n")[0]):
                assert len(examples.splitlines()) == 2
                assert not any(
                    value in examples for value in plan.stimuli["languages"][code]["cycles"]["days"]["values"]
                )


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda es: es["cycles"]["days"]["formats"][0].update(examples_from="days"), "'es'.*give away"),
        (lambda es: es["cycles"]["days"].update(values=["lunes", "martes"]), "'es'.*2 values"),
        (lambda es: es.update(cycle="hours"), "Add cycles.hours"),
        (lambda es: es.pop("name"), "languages.es.name"),
    ],
)
def test_a_malformed_or_leaking_language_is_refused_by_name(spoil, message):
    spanish = copy.deepcopy(planned("languages").stimuli["languages"]["es"])
    spoil(spanish)
    with pytest.raises(caseback.CasebackError, match=message):
        design.items(planned("languages", {"languages": {"es": spanish}}))


def test_labels_move_only_to_clear_each_other():
    even = pd.Series(np.arange(7) * STEP)
    assert clock.spaced(even, 36) % 360 == pytest.approx(even.to_numpy() % 360)
    assert clock.spaced(pd.Series([1.0, 359, 180]), 36) % 360 == pytest.approx([18, 342, 180])


@pytest.mark.slow
def test_a_users_languages_run_and_an_untrained_model_is_not_supported(tmp_path):
    def dutch(cycle, values):
        formats = [{"line": "Nu {start}, {wording} {result}", "wordings": {"0": ["dus"]}}]
        return {
            "name": "<b>Dutch",
            "cycle": cycle,
            "cycles": {cycle: {"values": values.split(), "formats": formats}},
        }

    added = {
        "nl": dutch("months", "jan feb mrt apr mei jun jul aug sep okt nov dec"),
        "short": dutch("days", "ma di wo do vr"),
        "absent": dutch("seasons", "lente zomer herfst winter"),
    }
    plan = {
        "faces": {"settings": {"examples": 1}, "cycles": {"hours": False}},
        "languages": {
            "settings": {"examples": 1},
            "languages": added | {"es": False, "fr": False, "de": False},
        },
    }
    finished = caseback.run(tiny.model("gpt2"), "languages", tmp_path, quick=True, plan=plan, progress=False)
    assert not finished.failed
    assert "supported" not in {f.verdict for f in finished.findings if f.study == "languages"}
    assert finished.finding("languages.stated.nl").n == 1
    assert "no wording for any shift" in finished.finding("languages.computed.nl").reason
    assert "7 values, and 5" in finished.finding("languages.stated.short").reason
    assert "no cycle 'seasons'" in finished.finding("languages.stated.absent").reason
    assert "<b>Dutch" not in finished.page.read_text(encoding="utf-8")
    assert caseback.verify(tmp_path)


@pytest.mark.parametrize("wordings", [1, 64])
def test_a_dry_run_shows_each_language_s_values_at_any_budget(wordings):
    shown = preview.preview(tiny.model("llama").tokens, planned("languages", wordings=wordings))
    assert [len(found.items) for found in shown] == [7] * 4

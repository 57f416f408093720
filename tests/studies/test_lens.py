from unittest.mock import patch

import numpy as np
import pytest
import tiny
from judging import captured, headline, holding, judged, planned

import caseback
from calibration.worlds.lens import BLANKS, CAPITALS, HELD, LISTS, planted
from caseback.model.reading import answered, ask, marked
from caseback.store.setup import Shape
from caseback.studies.lens import capture as lens_capture
from caseback.studies.lens import design
from caseback.studies.lens.capture import capture, cost, steady_states


@pytest.fixture(scope="module")
def setup():
    return captured("lens", tiny.model("llama"), planned("lens", text_positions=64))


def outcome_of(read):
    return judged("lens", holding(planned("lens"), {"lens": read}))


def test_a_placeholder_is_found_with_its_probability_and_how_long_it_lasts():
    outcome = outcome_of(planted(0, {"capitals": BLANKS, "lists": [" etc"]}, rate=1, in_text=0))
    for id, token in ((CAPITALS, "____"), (LISTS, " etc")):
        finding = outcome.findings[id]
        assert (finding.verdict, finding.estimate, finding.details["token"]) == ("supported", 1, token)
        assert finding.depth in HELD and finding.details["lasts"] == len(HELD)
        assert finding.details["probability"] == pytest.approx(0.9, abs=0.03)
    assert "“·etc” holds the answer's place" in headline(outcome, LISTS)
    notes = outcome.study.notes(outcome.setup, outcome.analysis, outcome.findings)
    assert notes.landmarks[1].at == HELD and len(notes.prompts[LISTS]) == outcome.findings[LISTS].n


def test_a_token_that_the_last_token_alone_brings_is_passed_over():
    read = planted(0, {})
    assert outcome_of(read).findings[CAPITALS].verdict == "refuted"
    read.ending_top[:] = " other"
    read.ordinary_top[:] = " other"
    assert outcome_of(read).findings[CAPITALS].details["token"] in (" not", " the")


def test_a_token_on_top_of_a_flat_reading_does_not_lead():
    read = planted(0, {"capitals": BLANKS}, rate=1)
    read.candidate_prob[:, HELD] = 0.02
    assert outcome_of(read).findings[CAPITALS].verdict == "refuted"


def test_a_token_is_scored_only_on_wordings_that_did_not_choose_it():
    finding = outcome_of(planted(0, {})).findings[CAPITALS]
    assert finding.estimate < finding.details["led"] / finding.n / 2


def test_a_placeholder_that_also_leads_in_ordinary_text_is_refuted_for_that():
    outcome = outcome_of(planted(0, {"capitals": BLANKS}, rate=1, in_text=1))
    assert outcome.findings[CAPITALS].criteria["ratio"].value == 1
    assert "is not peculiar to the question" in headline(outcome, CAPITALS)


def test_a_kind_in_which_only_answers_lead_has_no_candidate():
    read = planted(0, {})
    read.candidate[:] = read.answer
    outcome = outcome_of(read)
    assert (outcome.findings[CAPITALS].verdict, outcome.findings[CAPITALS].depth) == ("refuted", None)
    assert "each top token is an answer" in headline(outcome, CAPITALS)


@pytest.mark.parametrize(
    ("climb", "steady", "verdict", "words"),
    [
        (0, 5, "supported", "arrives suddenly"),
        (0, 0, "inconclusive", "is not shown to arrive suddenly"),
        (1, 0, "refuted", "is no quicker than steady progress"),
        (4, 8, "refuted", "builds gradually"),
    ],
)
def test_a_sudden_answer_must_be_quick_and_quicker_than_a_steady_state(climb, steady, verdict, words):
    outcome = outcome_of(planted(0, {}, climb=climb, steady=steady))
    finding = outcome.findings["lens.sudden"]
    assert finding.verdict == verdict and words in headline(outcome, "lens.sudden")
    assert 0 <= finding.estimate - climb <= 1 and 0 <= finding.null - steady <= 1


def test_a_steady_state_goes_in_equal_steps_from_the_embedding_s_reading_to_the_output_s(setup):
    states = np.array([[[1, 0], [9, 9], [0, 4]]], dtype=np.float32)
    assert steady_states(states).tolist() == [[[4, 0], [2, 2], [0, 4]]]
    assert setup.captures["lens"].steady_prob.isnull().all()  # An untrained model answers nothing.


def test_only_answered_prompts_get_a_steady_state():
    model, items = tiny.model("llama"), design.items(planned("lens"))[:4]
    questions = [question for item in items for question in ask(model, item.text, item.answer, True)]
    right = np.array([False, True, False, True])
    with patch.object(
        lens_capture, "marked", lambda *given: marked(*given).assign(correct=("prompt", right))
    ):
        read = lens_capture._prompts(model, items, questions, 1)
    np.testing.assert_allclose(read.steady_prob[right, -1], read.answer_prob[right, -1], rtol=1e-3)
    assert read.steady_prob[~right].isnull().all()


def test_many_prompts_of_few_wordings_decide_nothing():
    read = planted(0, {"capitals": BLANKS}, rate=1)
    findings = outcome_of(read.assign(wording=("prompt", np.arange(read.sizes["prompt"]) % 3))).findings
    assert {findings[id].verdict for id in (CAPITALS, "lens.sudden")} == {"inconclusive"}


@pytest.mark.parametrize("share", [0, 0.08])
def test_too_few_answers_are_untestable(share):
    findings = outcome_of(planted(0, {"capitals": BLANKS}, answered=share)).findings
    assert {finding.verdict for finding in findings.values()} == {"untestable"}


def test_a_model_that_was_asked_and_failed_is_shown_a_prompt_that_it_got_wrong(setup):
    outcome, read = judged("lens", setup), setup.captures["lens"]
    notes = outcome.study.notes(outcome.setup, outcome.analysis, outcome.findings)
    assert list(notes.cannot) == ["lens.sudden"]
    shown = read.isel(prompt=read.prompt_text.values == notes.examples[LISTS].prompt)
    assert (shown.kind.item(), shown.correct.item()) == ("lists", False)


def test_one_pass_gives_what_the_methods_give_apart(setup):
    read, model, items = setup.captures["lens"], tiny.model("llama"), design.items(setup)
    texts, answers = [item.text for item in items], [item.answer for item in items]
    wanted = caseback.lens(model, texts, answers, top=5, verbatim=True)
    for name in ("answer_prob", "candidate_prob", "entropy"):
        np.testing.assert_allclose(read[name], wanted[name], rtol=1e-3)
    said = answered(model, ask(model, texts, answers, verbatim=True, settle=True)).said
    assert read.said.values.tolist() == said.values.tolist()
    # At depth 0 this model's state is its token's alone, whatever comes before it.
    assert read.ending_top.values[:, 0].tolist() == read.candidate.values[:, 0, 0].tolist()
    assert (read.ending_top.values[:, -1] != read.candidate.values[:, -1, 0]).any()


def test_every_prompt_is_stored_with_its_ids(setup):
    read, model = setup.captures["lens"], tiny.model("llama")
    assert read.sizes["prompt"] >= 120
    ids = read.prompt_ids.values[0]
    assert model.tokens.text(ids[ids >= 0]) == read.prompt_text.values[0] == "The capital of France is"


@pytest.mark.slow
def test_the_cost_is_close_to_the_work(gpt2):
    work, plan = [], planned("lens")
    with gpt2.engine.reporting(work.append):
        capture(gpt2, plan)
    assert sum(work) == pytest.approx(cost(plan, Shape(12, 12, gpt2.network.unembedding_share)), rel=0.1)

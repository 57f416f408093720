import numpy as np
import pytest
import tiny
from judging import captured, headline, holding, judged, planned

from caseback.studies.lens.capture import steady_states

SUDDEN, GRADUAL = [0, 0, 0, 0.8, 0.6], [0.1, 0.2, 0.3, 0.5, 0.8]


@pytest.fixture(scope="module")
def setup():
    return captured("lens", tiny.model("llama"), planned("lens", text_positions=160))


def planting(setup, *, blank_depths=(), blank_in_text=False, climb=SUDDEN, answered=120, steady=GRADUAL):
    """`blank_depths` gives each prompt, in turn, the one depth at which a placeholder leads."""
    read = setup.captures["lens"].copy(deep=True)
    prompts = np.arange(read.sizes["prompt"])
    read.candidate[:], read.ordinary_top[:] = " word", "..." if blank_in_text else " word"
    if blank_depths:
        read.candidate.values[prompts, np.resize(blank_depths, len(prompts)), 0] = " ____"
    read.correct[:], read.answer_prob[:] = prompts < answered, climb
    read.steady_prob[:] = steady
    return judged("lens", holding(setup, {"lens": read}))


def test_a_planted_placeholder_is_found_at_its_depth(setup):
    outcome = planting(setup, blank_depths=[2])
    finding = outcome.findings["lens.placeholder"]
    assert (finding.verdict, finding.depth, finding.estimate, finding.twin) == ("supported", 2, 1, 0)
    assert "at depth 2" in headline(outcome, "lens.placeholder")


def test_placeholders_that_are_absent_or_scattered_are_not(setup):
    assert planting(setup).findings["lens.placeholder"].verdict == "refuted"
    assert planting(setup, blank_depths=range(5)).findings["lens.placeholder"].verdict == "refuted"


def test_a_placeholder_that_also_leads_in_ordinary_text_is_not(setup):
    finding = planting(setup, blank_depths=[2], blank_in_text=True).findings["lens.placeholder"]
    assert (finding.verdict, finding.criteria["ratio"].value) == ("refuted", 1)


@pytest.mark.parametrize(("climb", "verdict", "blocks"), [(SUDDEN, "supported", 0), (GRADUAL, "refuted", 4)])
def test_a_sudden_answer_is_told_from_a_gradual_one(setup, climb, verdict, blocks):
    finding = planting(setup, climb=climb).findings["lens.sudden"]
    assert (finding.verdict, finding.estimate) == (verdict, blocks)


@pytest.mark.parametrize(("steady", "blocks"), [(SUDDEN, 0), (GRADUAL, 4)])
def test_the_sentence_says_when_a_steady_state_would_look_sudden_too(setup, steady, blocks):
    outcome = planting(setup, steady=steady)
    assert outcome.findings["lens.sudden"].details["steady"] == blocks
    assert ("would pass as sudden too" in headline(outcome, "lens.sudden")) == (steady is SUDDEN)


def test_a_steady_state_goes_in_equal_steps_from_the_embedding_s_reading_to_the_output_s(setup):
    states = np.array([[[1, 0], [9, 9], [0, 4]]], dtype=np.float32)
    assert steady_states(states).tolist() == [[[4, 0], [2, 2], [0, 4]]]
    read = setup.captures["lens"]
    np.testing.assert_allclose(read.steady_prob[:, -1], read.answer_prob[:, -1], rtol=1e-3)


def test_many_prompts_of_few_wordings_decide_nothing(setup):
    read = setup.captures["lens"]
    few = holding(setup, {"lens": read.assign(wording=("prompt", np.arange(read.sizes["prompt"]) % 3))})
    assert {finding.verdict for finding in planting(few, blank_depths=[2]).findings.values()} == {
        "inconclusive"
    }


@pytest.mark.parametrize("answered", [0, 1, 19])
def test_too_few_answers_are_untestable(setup, answered):
    findings = planting(setup, blank_depths=[2], answered=answered).findings
    assert {finding.verdict for finding in findings.values()} == {"untestable"}


def test_every_prompt_is_stored_with_its_ids(setup):
    read, model = setup.captures["lens"], tiny.model("llama")
    assert read.sizes["prompt"] >= 120
    ids = read.prompt_ids.values[0]
    assert model.tokens.text(ids[ids >= 0]) == read.prompt_text.values[0] == "The capital of France is"

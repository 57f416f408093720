import numpy as np
import pytest
import tiny
from judging import captured, holding, judged, planned

from caseback.report.wording import headline

SUDDEN, GRADUAL = [0, 0, 0, 0.8, 0.6], [0.1, 0.2, 0.3, 0.5, 0.8]


@pytest.fixture(scope="module")
def setup():
    return captured("lens", tiny.model("llama"), planned("lens", text_positions=128))


def planting(setup, *, blank_depths=(), blank_in_text=False, climb=SUDDEN, answered=60):
    """`blank_depths` gives each prompt, in turn, the one depth at which a placeholder leads."""
    read = setup.captures["lens"].copy(deep=True)
    prompts = np.arange(read.sizes["prompt"])
    read.candidate[:], read.ordinary_top[:] = " word", "..." if blank_in_text else " word"
    if blank_depths:
        read.candidate.values[prompts, np.resize(blank_depths, len(prompts)), 0] = " ____"
    read.correct[:], read.answer_prob[:] = prompts < answered, climb
    return judged("lens", holding(setup, {"lens": read}))


def test_a_planted_placeholder_is_found_at_its_depth(setup):
    outcome = planting(setup, blank_depths=[2])
    finding = outcome.findings["lens.placeholder"]
    assert (finding.verdict, finding.depth, finding.estimate, finding.n) == ("supported", 2, 1, 30)
    assert "at depth 2" in headline(outcome, "lens.placeholder")


def test_placeholders_that_are_absent_or_scattered_are_not(setup):
    assert planting(setup).findings["lens.placeholder"].verdict == "refuted"
    assert planting(setup, blank_depths=range(5)).findings["lens.placeholder"].verdict == "refuted"


def test_a_placeholder_that_also_leads_in_ordinary_text_is_not(setup):
    finding = planting(setup, blank_depths=[2], blank_in_text=True).findings["lens.placeholder"]
    assert (finding.verdict, finding.criteria["ratio"].value) == ("inconclusive", 1)


@pytest.mark.parametrize(("climb", "verdict", "blocks"), [(SUDDEN, "supported", 0), (GRADUAL, "refuted", 4)])
def test_a_sudden_answer_is_told_from_a_gradual_one(setup, climb, verdict, blocks):
    finding = planting(setup, climb=climb).findings["lens.sudden"]
    assert (finding.verdict, finding.estimate) == (verdict, blocks)


@pytest.mark.parametrize("answered", [0, 1, 19])
def test_too_few_answers_are_untestable(setup, answered):
    findings = planting(setup, blank_depths=[2], answered=answered).findings
    assert {finding.verdict for finding in findings.values()} == {"untestable"}


def test_every_prompt_is_stored_with_its_ids(setup):
    read, model = setup.captures["lens"], tiny.model("llama")
    assert read.sizes["prompt"] >= 120
    ids = read.prompt_ids.values[0]
    assert model.tokens.text(ids[ids >= 0]) == read.prompt_text.values[0] == "The capital of France is"

import judging
import numpy as np
import pandas as pd
import pytest
import tiny
import xarray as xr
from judging import headline

from caseback import CasebackError
from caseback.report.writing import figures_of
from caseback.studies.concepts import design


def families(count=5, words=8, unseen=6):
    return {
        f"family{f}": {
            "words": [f"word {f} {index}" for index in range(words)],
            "unseen": {f"new {f} {index}": "Here is {} again" for index in range(unseen)},
        }
        for f in range(count)
    }


def planted(seen=1, unseen=1, twin=0, table=None, reworded=1):
    """Each number is how strongly that side's states hold their family. Depth 0 holds nothing at all.

    In the last of three neutral sentences, the strength is multiplied by `reworded`.
    """
    rng, setup = np.random.default_rng(0), judging.planned("concepts", {"families": table or families()})
    words = design.checked(setup.stimuli)
    labels, new = pd.factorize(words.family)[0], words.unseen.to_numpy()

    def capture(strength):
        family = rng.normal(size=(labels.max() + 1, 3, 60))[labels]
        states = rng.normal(size=family.shape) + np.reshape(strength, (-1, 1, 1)) * family
        last = states + (reworded - 1) * np.reshape(strength, (-1, 1, 1)) * family
        first, last = (design.stored(7 + side * [[0], [1], [1]], new) for side in (states, last))
        return first.assign(reworded=xr.concat([first.coordinates, last.coordinates], "rewording"))

    captures = {"concepts": capture(np.where(new, unseen, seen)), "concepts.twin": capture(twin)}
    return judging.judged("concepts", judging.holding(setup, captures))


@pytest.mark.parametrize(
    ("strengths", "verdicts"),
    [
        ({}, ["supported", "supported"]),
        ({"unseen": 0}, ["supported", "refuted"]),
        ({"seen": 0, "unseen": 0}, ["refuted", "refuted"]),
        ({"twin": 1}, ["inconclusive", "inconclusive"]),
    ],
)
def test_planted_families_are_found_and_noise_or_the_twins_are_not(strengths, verdicts):
    outcome = planted(**strengths)
    assert [finding.verdict for finding in outcome.findings.values()] == verdicts
    assert all("%" in headline(outcome, id) for id in outcome.findings)
    assert min(outcome.analysis.tables.accuracy["left-out words"]) == 1


def test_families_that_one_sentence_in_three_hides_are_not_supported():
    finding = planted(reworded=0).findings["concepts.readable"]
    assert finding.criteria["accuracy"].met and finding.verdict == "inconclusive"


def test_two_families_without_unseen_words_are_readable_and_drawn():
    outcome = planted(table=families(count=2, words=20, unseen=0))
    assert [finding.verdict for finding in outcome.findings.values()] == ["supported", "untestable"]
    assert len([chart.to_dict() for chart in figures_of(outcome).values()]) == 2


@pytest.mark.parametrize(
    ("family", "message"),
    [
        ({"words": ["a", "b", "c"]}, "at least 4"),
        ({"words": ["a", "b", "c", "word 0 1"]}, "already in 'family0'"),
        ({"words": list("abcd"), "unseen": {"a": "It is {}"}}, "already in 'own'"),
        ({"words": list("abcd"), "unseen": {"e": "It is e"}}, "needs one {}"),
    ],
)
def test_a_malformed_family_is_refused_by_name(family, message):
    with pytest.raises(CasebackError, match=message) as refusal:
        design.checked({"carrier": "It is {}", "families": families() | {"own": family}})
    assert "own" in str(refusal.value)


def test_one_family_is_refused():
    with pytest.raises(CasebackError, match="takes two"):
        design.checked({"carrier": "It is {}", "families": families(count=1)})


def test_an_untrained_model_reads_no_family():
    setup = judging.captured("concepts", tiny.model("gpt2"), judging.planned("concepts"))
    assert setup.captures["concepts"].sizes["rewording"] == 2
    found = judging.judged("concepts", setup).findings.values()
    assert [(finding.verdict, finding.n) for finding in found] == [("refuted", 15 * 12), ("refuted", 60)]

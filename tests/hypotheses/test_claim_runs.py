"""A decorated function, from its registration to a reviewer's checks."""

import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import tiny
import torch

import caseback
from caseback import CasebackError, Evidence

WORDS = ["Paris", "Tokyo", "Madrid", "Monday", "March", "June", "day", "<b>{{ 7 * 7 }}</b>"]


def lengths(model, rng):
    values = np.array([len(model.tokens.encode(word)) + 5.0 for word in WORDS])
    return Evidence(values, {"noise": rng.normal(size=(19, len(WORDS)))}, labels=WORDS)


def claimed(function=lengths, **options):
    return caseback.claim("Words are {{ long }}", **{"evidence": "causal", "at_least": 2} | options)(function)


def run(study, out, **options):
    return caseback.run(tiny.model("gpt2"), study, out=out, progress=False, **options)


REVIEW = """
import sys, caseback
checked = caseback.verify("run")
assert checked and not checked.unchecked, checked
caseback.open("run").report()
caseback.export("run", "exported", "lengths.item.rows")
caseback.compare(["run", "lowered"], "both.html")
assert caseback.verify("run") and "torch" not in sys.modules
"""


def test_a_registered_claim_is_judged_and_a_reviewer_needs_no_function(tmp_path):
    study, frozen = claimed(), tmp_path / "lengths.json"
    caseback.register(study, frozen)
    done = run(study, tmp_path / "run", registration=frozen)
    finding, page = done.finding("lengths"), done.page.read_text(encoding="utf-8")
    plain = study(tiny.model("gpt2"), np.random.default_rng(0))
    assert (finding.verdict, finding.registered, finding.estimate) == ("supported", True, plain.values.mean())
    assert "<h1>Words are {{ long }}</h1>" in page and "def lengths(model, rng):" in page
    assert WORDS[-1] not in page and done.figure("lengths").to_dict()

    with pytest.warns(caseback.CasebackWarning, match="Exploratory"):
        lowered = run(claimed(at_least=1), tmp_path / "lowered", registration=frozen)
    change = lowered.manifest.plan.studies["lengths"].claims["lengths"].change
    assert change == "The threshold for mean value was at least 2, and is at least 1."

    subprocess.run([sys.executable, "-W", "error::UserWarning", "-c", REVIEW], cwd=tmp_path, check=True)
    assert pd.read_csv(next(tmp_path.glob("exported/**/lengths.item.rows.csv"))).text.tolist() == WORDS


def test_every_generator_is_seeded_and_then_put_back(tmp_path):
    def draws(model, rng):
        return Evidence([random.random(), np.random.rand(), torch.rand(()), rng.random()])

    def states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    study, values = claimed(draws, evidence="descriptive"), []
    for seed in (0, 0, 1):
        random.random(), np.random.rand(), torch.rand(())
        before = states()
        values.append(run(study, tmp_path / str(seed), seed=seed).capture("draws").value.values)
        assert states() == before
    assert (values[0] == values[1]).all() and (values[0] != values[2]).all()


def test_the_twin_and_the_base_are_given_by_name(tmp_path):
    def compared(tuned, base, twin, prompt="It is"):
        scores = [model.score([prompt] * 2, ["Monday", "June"]).values for model in (tuned, base, twin)]
        return Evidence(scores[0], {"base": scores[1], "twin": scores[2]})

    finding = run(claimed(compared), tmp_path, base=tiny.model("llama")).finding("compared")
    expected = tiny.model("llama").score(["It is"] * 2, ["Monday", "June"]).mean()
    assert finding.controls["base"].null == pytest.approx(float(expected))
    assert len({finding.estimate, *(control.null for control in finding.controls.values())}) == 3


def test_a_missing_part_makes_the_claim_untestable(tmp_path):
    def lacking(model):
        raise caseback.UnsupportedError("It has no experts.")

    done = run(claimed(lacking), tmp_path)
    assert (done.finding("lacking").verdict, done.failed) == ("untestable", {}) and caseback.verify(done)


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (lambda model: Evidence([1, 2]), {}, "causal, with no control"),
        (lambda model: Evidence([1, 2]), {"evidence": "descriptive", "at_least": None}, "could not fail"),
        (lambda model: [1, 2], {}, "returned an object of type list"),
        (lambda model: Evidence([1, np.nan]), {}, "NaN"),
        (lambda model, words: None, {}, "parameter `words`"),
        (lambda: None, {}, "takes the model first"),
        (lengths, {"name": "../up"}, "cannot name a study"),
        (lengths, {"name": "lens"}, "another name"),
        (lengths, {"evidence": "strong"}, "`evidence` must be"),
        (lengths, {"at_least": float("-inf")}, "a finite number"),
        (lengths, {"below": 1}, "wider range"),
    ],
)
def test_mistakes_are_refused_with_their_cause(tmp_path, function, options, cause):
    with pytest.raises(CasebackError, match=cause):
        run(claimed(function, **{"name": "it"} | options), tmp_path)

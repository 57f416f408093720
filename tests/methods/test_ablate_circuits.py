"""Ablation by position, resampling, `keep` and pairs, against plain hooks and a published circuit."""

import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd
import plain_torch
import pytest
import tiny
import torch

import caseback
from caseback.trials import ALL

CAPITALS = {"France": "Paris", "Japan": "Tokyo", "Spain": "Madrid"}
SHORT = [f"The capital of {country} is" for country in CAPITALS]
LONG = [f"Today the capital of {country} is" for country in CAPITALS]
PAIRS = [caseback.Pair(SHORT[0], SHORT[1], "Paris", "Tokyo"), caseback.Pair(*SHORT[1:], "Tokyo", "Madrid")]
UNEQUAL = caseback.Pair("The capital of the United States is", SHORT[0], "Washington", "Paris")
HEAD = slice(16, 24)  # head 2's columns


@pytest.fixture(scope="module")
def model():
    return tiny.model("llama")


def by_hand(model, prompt, answer, donors):
    """log p(answer), with head 1.2 set, after the first token, to its mean at each position of `donors`."""
    network, answer = model.network.module, model.tokens.encode(answer)
    held = [plain_torch.values(network, model.prompt(donor).ids + answer[:-1], "head", 1) for donor in donors]

    def overwrite(values):
        values[1:, HEAD] = torch.stack(held).mean(0)[1:, HEAD]

    return plain_torch.score(network, model.prompt(prompt).ids, answer, "head", 1, overwrite)


@pytest.mark.parametrize("answer", [" Paris", " 42"])
def test_each_prompt_takes_the_means_of_its_own_length(model, answer):
    with pytest.warns(caseback.CasebackWarning, match="only 3 reference prompts"):
        result = caseback.ablate(model, SHORT + LONG, answers=answer, sets=[[(1, 2)]], to="mean_by_position")
    expected = [-by_hand(model, prompt, answer, peers) for peers in (SHORT, LONG) for prompt in peers]
    np.testing.assert_allclose(result.loss[:, 0], expected, atol=1e-4)
    assert abs(result.cost).min() > 1e-3


@pytest.mark.parametrize("answers", [(" Paris", " Tokyo"), (" 42", " 175")])
@pytest.mark.parametrize("to", [None, "resample"])
def test_a_pair_is_scored_by_its_difference_on_the_source(model, to, answers):
    pairs = [caseback.Pair(SHORT[0], target, *answers) for target in SHORT[1:]]
    result = caseback.ablate(model, pairs, blocks=1, to=to).isel(pair=0).sel(block=1, head=2)
    donors = SHORT[1:2] if to == "resample" else SHORT[1:]
    right, wrong = (by_hand(model, SHORT[0], answer, donors) for answer in answers)
    intact = -model.score(SHORT[0], answers).diff("prompt").item()
    assert [result.logit_diff, result.baseline] == pytest.approx([right - wrong, intact], abs=1e-4)
    assert result.cost == pytest.approx(intact - (right - wrong), abs=1e-4) and abs(result.cost) > 1e-3


def test_a_prompt_is_never_resampled_from_itself(model):
    prompts = [*SHORT[:2], SHORT[0], *LONG[:2]]
    result = caseback.ablate(model, prompts, answers=" Paris", sets=[[(1, 2)]], to="resample")
    donors = [SHORT[1], SHORT[0], SHORT[1], LONG[1], LONG[0]]
    expected = [-by_hand(model, one, " Paris", [donor]) for one, donor in zip(prompts, donors, strict=True)]
    np.testing.assert_allclose(result.loss[:, 0], expected, atol=1e-4)


@pytest.mark.parametrize("to", ["mean_by_position", "resample", "mean", "zero"])
def test_keeping_some_heads_ablates_all_the_others(model, to):
    every, kept = list(itertools.product(range(4), repeat=2)), [(1, 2), (3, 0), (3, 1)]
    circuit = caseback.ablate(model, PAIRS, keep=kept, to=to)
    others = caseback.ablate(model, PAIRS, sets={"rest": set(every) - set(kept)}, to=to)
    np.testing.assert_allclose(circuit.logit_diff, others.logit_diff.sel(set="rest"), atol=1e-4)
    assert circuit.control.sizes == {"pair": 2, "draw": 5} and len(np.unique(circuit.control)) == 10
    whole = caseback.ablate(model, PAIRS, keep=every, to=to, controls=1)
    assert abs(whole.cost).max() < 1e-5 < abs(circuit.cost).min()


def test_a_part_is_kept_only_at_its_positions(model):
    kept = caseback.ablate(model, PAIRS, "mlp", keep={0: -1, 1: ALL, 2: ALL, 3: ALL}, controls=0)
    lost = caseback.ablate(model, PAIRS, "mlp", sets=[[0]], positions=slice(1, -1))
    np.testing.assert_allclose(kept.cost, lost.cost[:, 0], atol=1e-5)
    assert abs(kept.cost).max() > 1e-3


def test_each_set_has_controls_of_its_own_size(model):
    result = caseback.ablate(model, SHORT, "mlp", sets=[[0], [0, 1, 2, 3]], controls=3)
    singles = caseback.ablate(model, SHORT[:3], "mlp").loss.isel(prompt=0).values
    assert all(np.isclose(singles, loss, atol=1e-5).any() for loss in result.control[0, 0].values)
    assert abs(result.control - result.loss).isel(set=1).max() < 1e-5


def test_pairs_may_be_a_table_or_a_generator(model):
    fields = ["source", "target", "source_answer", "target_answer"]
    table = pd.DataFrame([[getattr(pair, name) for name in fields] for pair in PAIRS], columns=fields)
    listed, *others = (
        caseback.ablate(model, given, "mlp") for given in (PAIRS, table, iter(PAIRS), table.to_numpy())
    )
    assert all(other.equals(listed) for other in others)


@pytest.mark.parametrize("to", ["mean_by_position", "resample"])
def test_prompts_of_unequal_length_meet_at_the_last_position(model, to):
    result = caseback.ablate(model, UNEQUAL, "mlp", to=to, positions=-1)
    patched = caseback.patch(model, UNEQUAL.reversed(), "mlp", position=-1)
    np.testing.assert_allclose(result.logit_diff, -patched.logit_diff[..., 0], atol=1e-4)


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (UNEQUAL, {}, "No other reference prompt has the length of 'The capital of the United"),
        (UNEQUAL, {"to": "resample"}, "has no counterpart"),
        ([*SHORT, LONG[0], LONG[0]], {"to": "mean_by_position"}, "length of 'Today"),
        (SHORT[0], {"to": "resample"}, "No other reference"),
        (PAIRS, {"answers": "Paris"}, "their own answers"),
        (PAIRS, {"keep": [(0, 1)], "sets": [[(0, 1)]]}, "Give one of them"),
        (PAIRS, {"keep": (0, 1)}, "`keep` must be"),
        (PAIRS, {"keep": ["0.1"]}, "`keep` must be"),
        (PAIRS, {"keep": [(0, 9)]}, "head that is not there"),
        (PAIRS, {"controls": 3}, "In a sweep"),
    ],
)
def test_bad_requests_are_refused(model, given, options, message):
    with pytest.raises(caseback.CasebackError, match=message):
        caseback.ablate(model, given, **options)


@pytest.mark.slow
def test_the_published_circuit_holds_under_means_by_position_and_fails_under_one_mean():
    """The manual's own example, on gpt2, gives the manual's figures."""
    page = (Path(__file__).parents[2] / "docs" / "recipes" / "ablation.md").read_text(encoding="utf-8")
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    kept = names["kept"].mean("pair")
    pooled = caseback.ablate(names["model"], names["pairs"], keep=names["circuit"], to="mean", controls=0)
    found = [kept.baseline, kept.logit_diff, kept.control.max(), pooled.logit_diff.mean()]
    assert list(map(float, found)) == pytest.approx([4.41, 3.62, 0.41, -0.29], abs=0.01)

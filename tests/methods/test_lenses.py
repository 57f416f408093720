import numpy as np
import pytest
import tiny
import torch

import caseback
from caseback.inputs.text import DEFAULT_TEXT
from caseback.maths.ridge import RidgeFitter
from caseback.methods.corpus import windows
from caseback.trials import ALL

PROMPTS = ["The capital of France is", "It is"]


@pytest.fixture(scope="module")
def model():
    return tiny.model("llama")


@pytest.fixture(scope="module")
def fitted(model):
    return caseback.fit_lens(model, tokens=2000, between=True)


def test_every_position_reads_as_it_does_alone(model):
    table = caseback.lens(model, PROMPTS, ["Paris", "Monday"], top=2, position=ALL)
    assert table.candidate.dims == ("prompt", "position", "depth", "rank")
    alone = caseback.lens(model, PROMPTS, ["Paris", "Monday"], top=2, position=1)
    assert (table.sel(position=1).candidate == alone.candidate).all()
    for name in ("answer_prob", "answer_rank", "entropy"):
        np.testing.assert_allclose(table[name].sel(position=1), alone[name], atol=1e-5)
    assert table.token.values[0].tolist() == ["The", " capital", " of", " France", " is"]
    assert "".join(table.token.values[1]) == PROMPTS[1]
    assert table.top_prob[1, -1].isnull().all() and table.top_prob[0].notnull().all()


@torch.no_grad()
def test_a_half_depth_is_what_the_mlps_norm_takes_in(model):
    network, seen = model.network.module, []
    with network.model.layers[2].post_attention_layernorm.register_forward_pre_hook(
        lambda _, x: seen.extend(x)
    ):
        network(torch.tensor([model.prompt(PROMPTS[0]).ids]))
    expected = network.lm_head(network.model.norm(seen[0][0])).softmax(-1).max(-1).values
    read = caseback.lens(model, PROMPTS[0], position=ALL, between=True)
    assert read.depth.values.tolist() == [0, 0.5, 1, 1.5, 2, 2.5, 3, 3.5, 4]
    np.testing.assert_allclose(read.top_prob.sel(depth=2.5)[0], expected, atol=1e-5)


def test_streamed_ridge_equals_one_solve():
    rng = np.random.default_rng(0)
    inputs, targets = rng.normal(size=(90, 4)) * [1, 10, 1000, 1] + 3000, rng.normal(size=(90, 4))
    fitter = RidgeFitter(4)
    for batch in np.split(np.arange(90), [1, 40]):
        fitter.add(inputs[batch], targets[batch])
    rows = np.vstack([np.c_[inputs, np.ones(90)], np.c_[np.diag(inputs.std(0)) * 2, np.zeros(4)]])
    expected, *_ = np.linalg.lstsq(rows, np.vstack([targets, np.zeros((4, 4))]))
    np.testing.assert_allclose(fitter.solve(ridge=1), expected, rtol=1e-6)


def test_the_fitted_lens_is_nearer_the_output_on_text_that_it_never_saw(model, fitted):
    plain, of_fitted = fitted.divergence.sel(lens=["plain", "fitted"]).values
    assert (of_fitted[:-1] < plain[:-1]).all() and of_fitted[-1] == plain[-1] == 0
    read = list(windows(model, DEFAULT_TEXT, 128, 2000))
    assert fitted.maps.attrs["tokens"] == 13 * 128 and len(read) == 16
    np.testing.assert_allclose(
        caseback.lens_divergence(model, read[13:], fitted), fitted.divergence, atol=1e-5
    )


def test_the_divergence_is_that_of_the_lenss_own_probabilities(model, fitted):
    text, size = "Today it is Monday and the month is May", model.network.vocabulary
    found = caseback.lens_divergence(model, text, fitted)
    for name, maps in (("plain", None), ("fitted", fitted)):
        read = caseback.lens(model, text, top=size, position=slice(1, None, 4), between=True, fitted=maps)
        order = read.candidate.values[0].argsort(-1)
        shares = np.take_along_axis(read.candidate_prob.values[0], order, -1)
        expected = (shares[:, -1:] * np.log(shares[:, -1:] / shares)).sum(-1).mean(0)
        np.testing.assert_allclose(found.sel(lens=name), expected, atol=1e-4)


@pytest.mark.filterwarnings("error")
def test_a_saved_lens_reads_the_same_and_knows_its_weights(model, fitted, tmp_path):
    fitted.save(tmp_path / "lens")
    loaded = caseback.load_lens(tmp_path / "lens")
    assert loaded.divergence.identical(fitted.divergence) and not loaded.maps.values.flags.writeable
    assert caseback.lens(model, PROMPTS, fitted=loaded).equals(caseback.lens(model, PROMPTS, fitted=fitted))
    other = caseback.load(tiny.network("llama", seed=1), tokenizer=tiny.tokenizer())
    with pytest.warns(caseback.CasebackWarning, match="other weights"):
        caseback.lens(other, PROMPTS, fitted=loaded)
    with pytest.raises(caseback.CasebackError, match="another shape"):
        caseback.lens(tiny.model("qwen3"), PROMPTS, fitted=loaded)


def test_what_cannot_be_fitted_or_read_is_refused(model):
    with pytest.raises(caseback.CasebackError, match="One window"):
        caseback.fit_lens(model, PROMPTS[0])
    with pytest.warns(caseback.CasebackWarning, match="are few"):
        rough = caseback.fit_lens(model, PROMPTS)
    with pytest.raises(caseback.CasebackError, match="between=True"):
        caseback.lens(model, PROMPTS, between=True, fitted=rough)
    with pytest.raises(caseback.CasebackError, match="load_lens"):
        caseback.lens(model, PROMPTS, fitted="lens.safetensors")


def test_a_corpus_counts_tokens_and_cuts_token_ids(model):
    assert len(list(windows(model, [PROMPTS[0]] * 100, 128, tokens=40))) == 10
    assert [len(one.ids) for one in windows(model, np.arange(300), 128, None)] == [128, 128, 44]

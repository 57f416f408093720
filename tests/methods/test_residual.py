import itertools
import tracemalloc
import warnings

import numpy as np
import pytest
import tiny
import xarray as xr

import caseback
from caseback.inputs.text import DEFAULT_TEXT, windows
from caseback.methods import residual
from caseback.methods.residual import FewTokensWarning, state_statistics
from caseback.network import memory
from caseback.trials import ALL

pytestmark = pytest.mark.filterwarnings("ignore::caseback.methods.residual.FewTokensWarning")


def test_streamed_statistics_equal_those_of_the_states_held_whole():
    model = tiny.model("llama")
    prompts = list(itertools.islice(windows(DEFAULT_TEXT, model.tokens.encode, 24), 3))
    got = caseback.residual_statistics(model, tokens=3 * 23, window=24, lens_positions=23)
    states = model.states(prompts, positions=ALL).values.astype(float)
    rest = states[:, 1:]
    units = rest / np.linalg.norm(rest, axis=-1, keepdims=True)
    sinks = caseback.attention_patterns(model, prompts).values[..., 16:, 0]
    read = xr.concat([caseback.lens(model, prompts, position=p) for p in range(1, 24)], "position")
    wanted = {
        "norm": np.median(np.linalg.norm(rest, axis=-1), axis=1),
        "first_norm": np.linalg.norm(states[:, 0], axis=-1),
        "first_size": np.sqrt(np.square(states[:, 0]).mean(0)),
        "cosine": (units[:, :, 1:] * units[:, :, :-1]).sum(-1).mean(1),
        "sink": sinks.mean((2, 3)),
        "head_sink": sinks.mean((0, 3)),
        "entropy": read.entropy.mean("position"),
        "agreement": (read.top_token == read.top_token.isel(depth=-1)).mean("position"),
        "variance": [np.linalg.eigvalsh(np.cov(np.vstack(rest[:, :, d]).T, ddof=0))[::-1] for d in range(5)],
    }
    for kind in ("attention", "mlp"):
        writes = model.states(prompts, kind, slice(1, None))
        wanted[f"{kind}_norm"] = np.median(np.linalg.norm(writes, axis=-1), axis=1)
    for name, values in wanted.items():
        np.testing.assert_allclose(got[name], values, rtol=1e-3, atol=1e-5, err_msg=name)


def test_planted_turns_and_growth_are_found_whatever_the_first_token_does():
    first, unrelated = np.random.default_rng(0).normal(size=(2, 50, 400)).astype(np.float32)
    states = np.stack([first, 3 * first, unrelated])
    states[1:, 0] = 500
    found = state_statistics(states)
    assert found["cosine"] == pytest.approx([1, 0], abs=0.03)
    assert found["growth"] == pytest.approx([3, 1 / 3], rel=0.03)
    assert found["first_norm"][1:] == pytest.approx(10_000)


def test_anchors_after_the_first_token_are_reported_and_kept_out_of_the_variance():
    network, ids = tiny.network("llama"), [5, *range(10, 50), 7, *range(50, 90), 7]
    network.get_input_embeddings().weight.data[7] *= 1000
    model = caseback.load(network, tokenizer=tiny.tokenizer())
    found = caseback.residual_statistics(model, [ids]).sel(depth=0)
    others = network.get_input_embeddings().weight.data[10:90].numpy()
    assert (found.anchors.item(), found.longest_position.item()) == (2, 41)
    assert found.variance.sum() == pytest.approx(others.var(0).sum(), rel=1e-3)


def test_a_string_a_list_and_a_file_read_alike_and_every_token_is_counted(tmp_path):
    model, text = tiny.model("gpt2"), "x" * 1199 + "\n"
    (tmp_path / "text.txt").write_text(text)
    first, *others = (
        caseback.residual_statistics(model, source, window=2000)
        for source in (text, [text], tmp_path / "text.txt")
    )
    assert first.tokens.values.tolist() == [511, 511, 175]
    for other in others:
        xr.testing.assert_identical(first, other)


def test_what_the_model_or_the_text_lacks_is_left_out():
    hybrid = caseback.residual_statistics(tiny.model("lfm2"), tokens=100)
    assert hybrid.sink.notnull().all("window").values.tolist() == [False, True, False, True]
    short = caseback.residual_statistics(tiny.model("opt_post_norm"), "The capital of France is")
    assert not {"sink", "head_sink", "mlp_norm", "half_variance"} & set(short)
    assert short.cosine.notnull().all()


def test_it_warns_below_ten_tokens_a_dimension():
    with pytest.warns(FewTokensWarning, match="288 tokens .* at least 320"):
        caseback.residual_statistics(tiny.model("llama"), tokens=288, window=33)
    with warnings.catch_warnings(action="error", category=FewTokensWarning):
        caseback.residual_statistics(tiny.model("llama"), tokens=320, window=33)


def test_more_text_keeps_no_more_states():
    def peak(tokens):
        tracemalloc.start()
        caseback.residual_statistics(model, itertools.cycle(prompts), tokens=tokens, lens_positions=0)
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    model = tiny.model("llama")
    prompts = list(itertools.islice(windows(DEFAULT_TEXT, model.tokens.encode, 128), 20))
    assert peak(12_000) < 1.2 * peak(3_000)


@pytest.mark.parametrize(
    "options",
    [{"text": ""}, {"text": []}, {"text": [3]}, {"window": 1}, {"tokens": 0}, {"lens_positions": -1}],
)
def test_bad_requests_are_refused(options):
    with pytest.raises(caseback.CasebackError):
        caseback.residual_statistics(tiny.model("llama"), **options)


def test_gpt2s_first_token_is_large_in_its_known_coordinates(gpt2):
    found = caseback.residual_statistics(gpt2, "The capital of France is")
    assert np.argsort(-found.first_size.sel(depth=6).values)[:3].tolist() == [447, 138, 378]
    assert found.first_norm.sel(depth=[6, 12]).values[0] == pytest.approx([2990.53, 379.15], rel=1e-3)


def test_covariances_that_do_not_fit_together_are_summed_in_several_passes(monkeypatch):
    model, each = tiny.model("llama"), 8 * 32 * 33
    texts = [tiny.WORDS, tiny.WORDS[::-1]]
    wanted, passes, real = caseback.residual_statistics(model, texts), [], residual.covariances
    monkeypatch.setattr(memory, "free_bytes", lambda _: 12 * each)
    monkeypatch.setattr(residual, "covariances", lambda *given: passes.append(given) or real(*given))
    found = caseback.residual_statistics(model, iter(texts))
    xr.testing.assert_allclose(found, wanted, atol=1e-5)
    assert len(passes) == 3 and found.attrs == wanted.attrs
    monkeypatch.setattr(memory, "free_bytes", lambda _: each)
    with pytest.raises(caseback.CasebackError, match="covariance of a state"):
        caseback.residual_statistics(model, texts)

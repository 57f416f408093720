"""The public methods give what plain torch gives, in the containers and surroundings that people use."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext

import numpy as np
import pandas as pd
import plain_torch
import pytest
import tiny
import torch
import xarray as xr
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import caseback
from caseback.trials import Add, Site

pytestmark = pytest.mark.filterwarnings("ignore::caseback.FallbackWarning")
seeded = settings(max_examples=20, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
encode = tiny.tokenizer().encode
NETWORK = tiny.network("llama")  # The oracle's own copy, so that neither side can disturb the other.
VECTOR = torch.randn(32, generator=torch.Generator().manual_seed(0))
WORDS = ["France", "Japan", "Spain", "Monday", "June", "capital"]

texts = st.lists(st.sampled_from(WORDS), min_size=1, max_size=4).map(lambda words: " ".join(["The", *words]))
answers = st.sampled_from(["Paris", "Tokyo", "United States", "zebra"])
engines = st.sampled_from(["fast", "batched", "reference"])
blocks = st.integers(0, 3)
containers = st.sampled_from(
    [
        list,
        tuple,
        iter,
        np.array,
        pd.Series,
        pd.Index,
        xr.DataArray,
        lambda column: pd.DataFrame({"text": column}),
    ]
)
indices = st.sampled_from([list, tuple, iter, np.array, torch.tensor, pd.Series])


@contextmanager
def default_dtype(dtype):
    torch.set_default_dtype(dtype)
    try:
        yield
    finally:
        torch.set_default_dtype(torch.float32)


torch_states = st.sampled_from(
    [
        nullcontext,
        torch.inference_mode,
        torch.no_grad,
        lambda: torch.autocast("cpu", torch.bfloat16),
        lambda: default_dtype(torch.float64),
        lambda: torch.device("meta"),
    ]
)


def push_last(_, args, output):
    output = output.clone()
    output[0, -1] += VECTOR[0] * torch.arange(output.shape[-1], device="cpu").float().cos()
    return output


hooks = st.sampled_from([None, None, "model.layers.1", "model.layers.3", "model.layers.2.mlp", "lm_head"])


@contextmanager
def surroundings(engine, hooked, torch_state):
    """All of this is set after loading. The oracle gets the same hook, and no torch state."""
    model = tiny.model("llama", engine)
    networks = (NETWORK, model.network.module) if hooked else ()
    handles = [network.get_submodule(hooked).register_forward_hook(push_last) for network in networks]

    def call(method, *args, **kwargs):
        with torch_state():
            return method(model, *args, **kwargs)

    try:
        yield call
    finally:
        for handle in handles:
            handle.remove()


around = st.tuples(engines, hooks, torch_states)


def close(got, wanted):
    np.testing.assert_allclose(got, wanted, atol=2e-4)


@seeded
@given(around, st.lists(st.tuples(texts, answers), min_size=1, max_size=4), containers, containers)
def test_score(around, items, hold_prompts, hold_answers):
    prompts, words = map(list, zip(*items, strict=True))
    with surroundings(*around) as call:
        got = call(caseback.Model.score, hold_prompts(prompts), hold_answers(words))
        close(got, [plain_torch.score(NETWORK, encode(text), encode(" " + word)) for text, word in items])


@seeded
@given(around, texts, st.sampled_from(["state", "attention", "mlp", "head"]), blocks, indices, st.booleans())
def test_states(around, text, kind, block, hold, as_mask):
    ids = encode(text)
    positions = [place in (0, len(ids) - 1) for place in range(len(ids))] if as_mask else [0, -1]
    with surroundings(*around) as call:
        got = call(caseback.Model.states, text, kind, hold(positions))[0, :, block + (kind == "state")]
        close(got.values.reshape(2, -1), plain_torch.values(NETWORK, ids, kind, block)[[0, -1]])


@seeded
@given(around, texts)
def test_the_lens_ends_at_the_output(around, text):
    with surroundings(*around) as call:
        got = call(caseback.lens, [text, "The"], "Paris").answer_prob[0, -1]
        close(np.log(got), plain_torch.score(NETWORK, encode(text), encode(" Paris")))


@seeded
@given(around, texts, st.sampled_from(["state", "attention", "mlp", "head"]), blocks, st.integers(0, 3))
def test_patch(around, text, kind, block, head):
    pair = caseback.Pair(f"{text} France is", f"{text} Japan is", "Paris", "Tokyo")
    source, target = encode(pair.source), encode(pair.target)
    place = -2, slice(8 * head, 8 * head + 8) if kind == "head" else slice(None)
    with surroundings(*around) as call:
        got = call(caseback.patch, pair, kind, blocks=np.int64(block), position=-2).logit_diff
        taken = plain_torch.values(NETWORK, source, kind, block)[place]
        logprobs = plain_torch.forward(
            NETWORK, target, kind, block, lambda held: held.__setitem__(place, taken)
        )
    paris, tokyo = logprobs[-1, encode(" Paris Tokyo")]
    close(got[0, 0, head if kind == "head" else 0], paris - tokyo)


@seeded
@given(around, texts, answers, st.sampled_from(["attention", "mlp"]), blocks)
def test_ablating_a_span(around, text, answer, kind, block):
    ids, whole = encode(text), text + " is"
    prompt = tiny.model("llama").prompt(whole, {"subject": (3, len(text))})

    def zero(held):
        held[1 : len(ids)] = 0

    with surroundings(*around) as call:
        got = call(caseback.ablate, prompt, kind, answers=" " + answer, to="zero", positions="subject")
        close(
            got.loss[0, block],
            -plain_torch.score(NETWORK, encode(whole), encode(" " + answer), kind, block, zero),
        )


@seeded
@given(around, texts, blocks, st.sampled_from([np.array, torch.Tensor.bfloat16, torch.Tensor.requires_grad_]))
def test_steer(around, text, block, hold):
    vector = VECTOR.bfloat16().float()
    direction = hold(vector.clone()) if hold is not np.array else vector.numpy()
    with surroundings(*around) as call:
        got = call(caseback.steer, text, direction, ["Paris", " Paris"], "Tokyo", doses=0.3, blocks=block)
        push = 0.3 * got.norm.item() * vector / vector.norm()
        logprobs = plain_torch.forward(
            NETWORK, encode(text), "state", block, lambda held: held[-1].add_(push)
        )
    paris, tokyo = logprobs[-1, encode(" Paris Tokyo")]
    close(got.log_odds.item(), paris - tokyo)


@settings(seeded, max_examples=10)
@given(around, texts)
def test_generate(around, text):
    with surroundings(*around) as call:
        got = call(caseback.generate, text, tokens=4).item()
        made = NETWORK.generate(torch.tensor([encode(text)]), max_new_tokens=4, do_sample=False)
    assert text + got == tiny.tokenizer().decode(made[0], skip_special_tokens=True)


@pytest.mark.parametrize("engine", ["fast", "batched"])
def test_an_edit_may_reach_only_the_new_tokens(engine):
    text, ids = "The capital", encode("The capital")
    edit = Add(Site("state", 2), slice(len(ids), None), 5 * VECTOR)
    got = caseback.generate(tiny.model("llama", engine), text, edits=edit, tokens=3).item()

    def push(held):
        held[2:] += 5 * VECTOR

    for _ in range(3):
        ids.append(int(plain_torch.forward(NETWORK, ids, "state", 1, push)[-1].argmax()))
    assert text + got == tiny.tokenizer().decode(ids)


def plain_scores(network, prompts):
    return [plain_torch.score(network, encode(text), encode(" Paris")) for text in prompts]


PROMPTS = ["The capital of France is", "The capital of Japan", "Today it is Monday"]


def test_a_hook_is_announced_while_it_lasts_whenever_it_was_added():
    network = tiny.network("llama")
    with network.model.layers[1].register_forward_hook(push_last):
        model = caseback.load(network, tokenizer=tiny.tokenizer())
        with pytest.warns(caseback.FallbackWarning, match="forward hook"):
            close(model.score(PROMPTS, "Paris"), plain_scores(network, PROMPTS))
        assert model.engine.name == "reference"
    network(torch.tensor([[1, 2]]), output_hidden_states=True)  # This leaves transformers' own hooks on.
    assert model.engine.name == "fast" and all(check.passed for check in model.checks)


def test_a_hook_on_every_module_counts_too():
    def push_mlps(module, args, output):
        return push_last(module, args, output) if type(module).__name__ == "LlamaMLP" else None

    model = tiny.model("llama")
    with torch.nn.modules.module.register_module_forward_hook(push_mlps):
        close(model.score(PROMPTS, "Paris"), plain_scores(NETWORK, PROMPTS))


class Pushing(torch.nn.Module):
    def __init__(self, block):
        super().__init__()
        self.block = block

    def forward(self, *args, **kwargs):
        return self.block(*args, **kwargs) + VECTOR


def wrap_a_block(network):
    network.model.layers[1] = Pushing(network.model.layers[1])


def compile_blocks(network):
    for block in network.model.layers:
        block.compile(backend="eager")
    network(torch.tensor([[1, 2, 3]]))


def ask_for_everything(network):
    network.set_attn_implementation("eager")
    network.config.update({"output_hidden_states": True, "output_attentions": True})


@pytest.mark.parametrize("change", [wrap_a_block, compile_blocks, ask_for_everything, torch.nn.Module.double])
def test_a_model_that_is_changed_after_loading_is_read_as_it_now_is(change):
    network, plain = tiny.network("llama"), tiny.network("llama")
    model = caseback.load(network, tokenizer=tiny.tokenizer())
    change(network)
    if change is wrap_a_block:
        change(plain)
    close(model.score(PROMPTS, "Paris"), plain_scores(plain, PROMPTS))
    write = model.states(PROMPTS[0], "mlp").sel(block=2)[0]
    close(write, plain_torch.values(plain, encode(PROMPTS[0]), "mlp", 2)[-1])


def test_threads_take_turns():
    model = tiny.model("llama")
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda text: model.states(text, "mlp")[0, 2], PROMPTS * 8))
    close(got, [plain_torch.values(NETWORK, encode(text), "mlp", 2)[-1] for text in PROMPTS] * 8)
    assert model.engine.name == "fast"

"""GPUs, and models that accelerate has spread out. What needs no card runs everywhere."""

import numpy as np
import pytest
import tiny
import torch
from random_trials import find_every_site, largest_difference, random_trials
from small_runs import small_run
from torch.overrides import TorchFunctionMode
from transformers import AutoModelForCausalLM

import caseback
from caseback.engine.indices import Indices
from caseback.maths.spectra import Covariance
from caseback.methods.covariances import CovarianceOnDevice
from caseback.model.identity import describe

CARDS = torch.cuda.device_count()
needs_a_card = pytest.mark.skipif(CARDS < 1, reason="There is no CUDA device")
needs_two_cards = pytest.mark.skipif(CARDS < 2, reason="There are fewer than two CUDA devices")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("model"))


def difference_from_the_cpu(model):
    reference = tiny.model("llama", "reference")
    trials = random_trials(np.random.default_rng(0), reference, 40)
    assert model.engine.name == "fast"
    return largest_difference(model.run(trials), reference.run(trials))


class Fetches(TorchFunctionMode):
    """Notes each call that would make the host wait for a value from a card."""

    def __init__(self, events):
        super().__init__()
        self.events = events

    def __torch_function__(self, function, types, args=(), kwargs=None):
        waits = ("cpu", "numpy", "item", "tolist", "nonzero", "__bool__", "__int__", "__float__", "__array__")
        if function.__name__ in waits:
            self.events.append("fetch")
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("family", ["gpt2", "qwen3", "gemma2"])
def test_nothing_is_fetched_while_a_batch_climbs(family):
    model, events = caseback.load(tiny.network(family), tokenizer=tiny.tokenizer()), []
    trials = random_trials(np.random.default_rng(0), tiny.model(family, "reference"), 30)
    for place in model.network.places["mlp"].values():
        tiny.watch(place.module, lambda *_: events.append("block"))
    model.keep_up()
    find_every_site(model)
    events.clear()
    with Fetches(events):
        list(model.run(trials))
    first = events.index("block")
    assert events[first : first + model.blocks + 1] == ["block"] * model.blocks + ["fetch"]


class HostIndices(Fetches):
    """Notes each index that would have to be copied to a card."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in ("__getitem__", "__setitem__"):
            parts = args[1] if isinstance(args[1], tuple) else [args[1]]
            self.events += ["copy" for part in parts if isinstance(part, np.ndarray | list)]
        return function(*args, **kwargs or {})


@pytest.mark.parametrize("engine", ["fast", "batched"])
@pytest.mark.parametrize("family", ["gpt2", "gemma2"])
def test_a_batch_s_indices_are_sent_once_before_it_climbs(family, engine, monkeypatch):
    model, events = caseback.load(tiny.network(family), tokenizer=tiny.tokenizer(), engine=engine), []
    trials = random_trials(np.random.default_rng(0), tiny.model(family, "reference"), 8)
    for place in model.network.places["mlp"].values():
        tiny.watch(place.module, lambda *_: events.append("block"))
    model.keep_up()
    find_every_site(model)
    from_numpy, send = torch.from_numpy, Indices.send
    monkeypatch.setattr(torch, "from_numpy", lambda array: events.append("copy") or from_numpy(array))
    monkeypatch.setattr(Indices, "send", lambda *given: events.append("send") or send(*given))
    with HostIndices(events):
        list(model.run(trials))
    sent = events.index("send")
    assert events[sent + 1 : sent + 2 + model.blocks] == ["copy", *["block"] * model.blocks]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_a_card)])
def test_covariances_that_are_summed_by_torch_have_the_same_spectra(device):
    rng = np.random.default_rng(0)
    sides = Covariance(9), CovarianceOnDevice(9, torch.device(device))
    for batch in 500 + rng.normal(size=(5, 20, 9)) @ rng.normal(size=(9, 9)):
        for side in sides:
            side.add(batch.astype(np.float32))
    for half in (None, 0, 1):
        np.testing.assert_allclose(sides[1].spectrum(half), sides[0].spectrum(half), rtol=1e-8)


def test_a_model_with_offloaded_blocks_gives_the_same_results_and_digest(folder, tmp_path):
    places = dict.fromkeys(["model.embed_tokens", "model.rotary_emb", "model.norm", "lm_head"], "cpu")
    places |= {f"model.layers.{block}": "disk" if block % 2 else "cpu" for block in range(4)}
    spread = AutoModelForCausalLM.from_pretrained(folder, device_map=places, offload_folder=tmp_path)
    assert any(weight.is_meta for weight in spread.parameters())
    model = caseback.load(spread, tokenizer=tiny.tokenizer())
    assert difference_from_the_cpu(model) < 1e-4
    assert describe(model).weights == describe(tiny.model("llama")).weights
    assert model.twin_maker()().engine.name == "fast"


def test_auto_places_a_model_and_an_untrained_one(folder):
    assert difference_from_the_cpu(caseback.load(folder, device="auto")) < 1e-4
    placed, plain = (caseback.load(folder, untrained=True, device=device) for device in ("auto", "cpu"))
    assert describe(placed).weights == describe(plain).weights


@needs_a_card
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_run_on_a_card_finds_what_the_cpu_finds(folder, tmp_path, dtype):
    on_card = small_run(folder, out=tmp_path / "card", device="cuda", dtype=dtype)
    on_cpu = small_run(folder, out=tmp_path / "cpu", device="cpu")
    assert (on_card.manifest.model.device, on_card.failed) == ("cuda", {})
    assert [f.verdict for f in on_card.findings] == [f.verdict for f in on_cpu.findings]


@needs_a_card
def test_every_edit_on_a_card_agrees_with_the_cpu(folder):
    assert difference_from_the_cpu(caseback.load(folder, device="cuda")) < 1e-4


@needs_two_cards
def test_a_model_on_two_cards_agrees_with_the_cpu(folder):
    places = dict.fromkeys(["model.embed_tokens", "model.rotary_emb", "model.layers.0", "model.layers.1"], 0)
    places |= dict.fromkeys(["model.layers.2", "model.layers.3", "model.norm", "lm_head"], 1)
    spread = AutoModelForCausalLM.from_pretrained(folder, device_map=places)
    assert difference_from_the_cpu(caseback.load(spread, tokenizer=tiny.tokenizer())) < 1e-4

"""The methods and a run on the pretend card. test_card.py runs this file in a process of its own."""

from copy import deepcopy

import dictionaries
import numpy as np
import planted_ring
import pytest
import tiny
import torch
import xarray as xr
from planted_task import plan, planted
from pretend_card import DEVICE, memory
from random_trials import largest_difference, random_trials
from small_runs import CAPTURES, small_run
from torch.nn.modules.module import register_module_module_registration_hook
from torch.overrides import TorchFunctionMode

import caseback
from caseback.engine import tiles
from caseback.model import identity
from caseback.model.identity import describe
from caseback.trials import Logits, Prompt, Trial

CARD = str(DEVICE)
PAIRS = [
    caseback.Pair(f"It is {a} the day", f"It is {b} the day", " Paris", answer)
    for a, b, answer in [
        ("May", "June", " Tokyo"),
        ("July", "April", " Tokyo"),
        ("March", "May", " Tokyo is"),
    ]
]
PROMPTS = [prompt for pair in PAIRS for prompt in (pair.source, pair.target)]
WAY = np.linspace(-1, 1, 32)
METHODS = {
    "states": lambda model: model.states(PROMPTS, "neuron"),
    "score": lambda model: model.score(PROMPTS, " Tokyo is"),
    "lens": lambda model: caseback.lens(model, PROMPTS, " Paris", top=2, between=True),
    "fit_lens": lambda model: caseback.fit_lens(model, tokens=400, window=64).divergence,
    "patch": lambda model: caseback.patch(model, PAIRS, "key", blocks=[1]),
    "direct_effect": lambda model: caseback.direct_effect(model, PAIRS[0]),
    "ablate": lambda model: caseback.ablate(model, PAIRS, "mlp"),
    "attribute": lambda model: caseback.attribute(model, PAIRS, "neuron", steps=1),
    "edges": lambda model: caseback.attribute(model, PAIRS, steps=2),
    "circuit": lambda model: caseback.circuit(model, PAIRS, ["input->a1.h0<v>", "a1.h0->logits"], "mean"),
    "find_circuit": lambda model: xr.DataArray(sorted(caseback.find_circuit(model, PAIRS, 20, updates=2))),
    "explain": lambda model: caseback.explain(model, PROMPTS[0], " Paris", nodes=4).graph[
        ["edges", "ablated"]
    ],
    "proposals": lambda model: xr.DataArray(len(caseback.find_shapes(model))),
    "geometry": lambda model: caseback.geometry(model, list("abcdef")).states.sortby("word"),
    "move_along": lambda model: caseback.move_along(
        model, planted_ring.shape(), "It is {} now", "May", ["Paris", "1984"], depth=1, control=1
    )[["moved", "control", "shuffled", "written"]],
    "diff": lambda model: caseback.diff(model, tuned(model), PROMPTS)[["kl", "cosine", "weight_change"]],
    "graft": lambda model: caseback.graft(model, tuned(model), PROMPTS, " Tokyo is").grafted,
    "graft_weights": lambda model: (
        caseback.graft(model, tuned(model), PROMPTS, None, "head", True, blocks=1).grafted
    ),
    "direction": lambda model: caseback.direction(model, PROMPTS[:3], PROMPTS[3:]),
    "steer": lambda model: caseback.steer(model, PROMPTS[0], WAY, " Paris", " Tokyo", blocks=1),
    "project_out": lambda model: caseback.project_out(model, PROMPTS[0], WAY, " Paris", " Tokyo", control=1),
    "generate": lambda model: caseback.generate(model, PROMPTS[0], WAY, tokens=3),
    "scored": lambda model: caseback.generate(
        model, PROMPTS, WAY, tokens=3, temperature=1, score=str.islower
    ),
    "erased": lambda model: caseback.lens(
        model.edited(caseback.fit_eraser(model, PROMPTS, np.arange(len(PROMPTS)) % 2, shuffles=0)), PROMPTS
    ),
    "patch_reply": lambda model: caseback.patch_reply(model, PAIRS[0], blocks=1, control=1),
    "head_scores": lambda model: caseback.head_scores(model, "It is May it is May"),
    "top_contexts": lambda model: caseback.top_contexts(model, (1, 2), tokens=100, top=2).peak,
    "features": lambda model: caseback.audit_features(
        model, dictionaries.exact(model, ("mlp", 1)), PAIRS, sizes=2, tokens=200, window=32
    )[["explained", "loss", "all_features"]],
    "residual_statistics": lambda model: caseback.residual_statistics(model, tokens=400).drop_vars(
        "directions"
    ),
}


def tuned(model):
    return caseback.load(tiny.scrambled("llama").to(model.network.device), tiny.tokenizer())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def model(folder):
    return caseback.load(folder)


@pytest.fixture(scope="module")
def on_cpu(folder):
    return caseback.load(folder, device="cpu")


def weight_bytes(model):
    return sum(weight.nbytes for weight in model.network.module.parameters())


def test_a_transcoder_is_loaded_onto_the_card(model, on_cpu, tmp_path):
    with pytest.warns(match="fits no other site"):
        here, there = (
            caseback.load_features(dictionaries.saved(tmp_path, "top-k skip"), m) for m in (model, on_cpu)
        )
    assert here.coder.decoder.device == DEVICE
    xr.testing.assert_allclose(
        caseback.ablate(model, PAIRS, here), caseback.ablate(on_cpu, PAIRS, there), atol=1e-3
    )


def test_a_base_with_no_room_on_the_card_is_compared_from_the_cpu(folder, tmp_path, monkeypatch):
    base = tiny.save(tmp_path / "base", seed=1)
    plan = {"diff": {"settings": {"prompts": 4, "windows": 1, "draws": 2}}}
    options = {"base": base, "quick": True, "plan": plan, "progress": False}
    wanted = caseback.run(folder, "diff", tmp_path / "beside", **options).capture("diff")
    monkeypatch.setattr("caseback.runs.models.has_room_beside", lambda *_: False)
    with pytest.warns(caseback.FallbackWarning, match="runs on the CPU"):
        run = caseback.run(folder, "diff", tmp_path / "apart", **options)
    assert (run.manifest.model.device, run.manifest.base.device) == (DEVICE.type, "cpu")
    xr.testing.assert_allclose(run.capture("diff")[["kl", "alone"]], wanted[["kl", "alone"]], atol=1e-3)


def test_the_card_can_fail():
    with pytest.raises(RuntimeError, match="same device"):
        torch.ones(2, device=CARD) + torch.ones(2)
    with memory.leaving(100), pytest.raises(torch.OutOfMemoryError):
        torch.ones(100, device=CARD)


def test_the_card_is_the_default_and_passes_the_self_check(model):
    assert (model.network.device, model.engine.name, model.fallbacks) == (DEVICE, "fast", [])


@pytest.mark.parametrize("method", METHODS)
def test_a_method_gives_what_it_gives_on_the_cpu(model, on_cpu, method):
    xr.testing.assert_allclose(METHODS[method](model), METHODS[method](on_cpu), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("engine", ["fast", "batched", "reference"])
def test_every_edit_and_read_agrees_with_the_cpu(engine, monkeypatch):
    monkeypatch.setattr(tiles, "SHORTEST_CHAIN", 4)
    model = caseback.load(tiny.network("gpt2").to(CARD), tiny.tokenizer(), engine=engine)
    reference = tiny.model("gpt2", "reference")
    trials = random_trials(np.random.default_rng(0), reference, 12)
    assert model.engine.name == engine
    assert largest_difference(model.run(trials), reference.run(trials)) < 1e-4


@pytest.mark.parametrize("hidden", [0, 1 << 30], ids=["planned", "taken by another process"])
def test_gradients_keep_within_what_is_free(model, hidden):
    pairs = PAIRS[:2] * 4
    with memory.leaving(1 << 30):
        before, wanted = memory.used, caseback.attribute(model, pairs, steps=1)
        unbounded = memory.peak - before
    model.fallbacks.clear()
    with memory.leaving(unbounded // 3, hidden):
        np.testing.assert_allclose(caseback.attribute(model, pairs, steps=1), wanted, atol=1e-4)
    assert any("Memory ran out" in why for why in model.fallbacks) == bool(hidden)


@pytest.mark.parametrize("engine", ["fast", "batched", "reference"])
def test_shared_keys_are_repeated_in_float32(folder, engine, monkeypatch):
    model, sizes = caseback.load(folder, engine=engine), set()

    class Attention(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function is torch.nn.functional.scaled_dot_product_attention:
                sizes.add((args[0].shape[1], args[1].shape[1]))
            return function(*args, **kwargs or {})

    monkeypatch.setattr(tiles, "SHORTEST_CHAIN", 4)
    with Attention():
        list(model.run([Trial(Prompt("long", tuple(range(1, 20))), [Logits()])]))
    assert sizes == {(4, 4)}


@pytest.mark.parametrize("family", ["gpt2", "gemma4", "mamba2"])
def test_an_untrained_model_is_the_cpu_s_and_is_never_whole_on_the_host(family, tmp_path):
    folder, on_host = tiny.save(tmp_path, family), []

    def count(_, name, part):
        on_host.extend(name for weight in (part.parameters() if part else ()) if weight.is_cpu)

    with register_module_module_registration_hook(count):
        placed = caseback.load(folder, untrained=True, engine="reference")
    assert not on_host
    plain = caseback.load(folder, untrained=True, device="cpu", engine="reference")
    assert describe(placed).weights == describe(plain).weights


def test_a_run_with_a_twin_finds_what_the_cpu_finds(folder, tmp_path):
    on_card = small_run(folder, out=tmp_path / "card")
    on_cpu = small_run(folder, out=tmp_path / "cpu", device="cpu")
    assert (on_card.manifest.model.device, set(on_card.manifest.captures)) == (DEVICE.type, CAPTURES)
    assert (on_card.manifest.model.card, on_cpu.manifest.model.card) == (DEVICE.type, None)
    assert [f.verdict for f in on_card.findings] == [f.verdict for f in on_cpu.findings]
    twins = (run.capture("faces.twin").state for run in (on_card, on_cpu))
    np.testing.assert_allclose(*twins, atol=1e-3)


def test_a_twin_that_cannot_fit_beside_the_caller_s_model_runs_on_the_host(tmp_path, monkeypatch):
    monkeypatch.setattr(identity, "_SUMMED_ON_CARD", 1 << 16)  # The card is as small as the model.
    model = caseback.load(tiny.network("llama", vocab_size=100_000).to(CARD), tiny.tokenizer())
    with memory.leaving(weight_bytes(model) // 2), pytest.warns(match="twin needs.*runs on the CPU"):
        run = caseback.run(model, "concepts", tmp_path, quick=True, progress=False)
    assert "concepts.twin" in run.manifest.captures and not run.manifest.failed


def test_the_suite_task_finds_the_planted_head(tmp_path):
    network = deepcopy(planted()[0].network.module)
    small = {"variable": {"settings": {"steps": 8, "draws": 2, "arbitrary": 1, "ranks": [1]}}}
    run = caseback.run(
        network.to(CARD),
        "variable",
        tmp_path,
        quick=True,
        plan=plan() | small,
        tokenizer=tiny.tokenizer(),
        progress=False,
    )
    assert not run.failed and run.finding("trace.heads.own").verdict == "supported"
    assert abs(run.capture("variable")["own.basis"].values[:, 0] @ planted()[1]) > 0.5

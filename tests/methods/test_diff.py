"""`diff` and `graft`, against plain forward passes, hooks, and weights that are copied by hand."""

import copy
import gc
import weakref
from functools import cache

import numpy as np
import pytest
import tiny
import torch
from fine_tunes import loaded, moved, with_chat, with_lora

import caseback
from caseback import CasebackError, CasebackWarning, UnsupportedError
from caseback.methods import grafting
from caseback.model import versions
from caseback.model.identity import weights_checksum
from caseback.network.source import Source

PROMPTS = ["The capital of France is", "The capital of Japan is Tokyo", "It is May"]
ANSWER = " Paris is"
encode = tiny.tokenizer().encode
pytestmark = pytest.mark.filterwarnings("ignore::caseback.FallbackWarning")


@cache
def pair(family="llama", engine="fast"):
    base = tiny.scrambled(family)
    return loaded(base, engine=engine), loaded(moved(base), engine=engine)


@torch.no_grad()
def logprobs(network, ids):
    return network(torch.tensor([ids]), use_cache=False).logits[0].float().log_softmax(-1)


def kl(first, second, ids):
    wanted, got = logprobs(first, ids), logprobs(second, ids)
    return (wanted.exp() * (wanted - got)).sum(-1).numpy()


def score(network, prompt):
    ids, answer = encode(prompt + ANSWER), encode(ANSWER)
    return float(logprobs(network, ids)[range(len(ids) - len(answer) - 1, len(ids) - 1), answer].sum())


def spliced(receiver, donor, *within):
    """A copy of the receiver, with the donor's weights wherever a name has one of `within`."""
    mixed, given = copy.deepcopy(receiver), donor.state_dict()
    mixed.load_state_dict(
        {name: given[name] for name in given if any(w in name for w in within)}, strict=False
    )
    return mixed


def modules(models):
    return [model.network.module for model in models]


def test_the_divergence_the_states_and_the_weights_are_those_of_plain_passes(tmp_path):
    base, tuned = modules(pair())
    found = caseback.diff(*pair(), PROMPTS)
    assert found.kl.dims == ("prompt", "position") and not found.attrs["identical"]
    for row, ids in zip(found.kl.values, map(encode, PROMPTS), strict=True):
        np.testing.assert_allclose(row[: len(ids)], kl(tuned, base, ids), atol=1e-5)
        assert np.isnan(row[len(ids) :]).all()
    first, ids = found.isel(prompt=0, position=1), encode(PROMPTS[0])
    assert first.tuned_top == pair()[1].tokens.label(logprobs(tuned, ids)[1].argmax())
    assert first.base_loss == pytest.approx(-logprobs(base, ids)[1, ids[2]].item(), abs=1e-4)
    before, after = (model.states(PROMPTS, positions=slice(1, None)) for model in pair())
    cosine = (before * after).sum("width") / ((before**2).sum("width") * (after**2).sum("width")) ** 0.5
    np.testing.assert_allclose(found.cosine[:, 1:], cosine, atol=1e-5)
    np.testing.assert_allclose(found.direction, (after - before).mean("position").mean("prompt"), atol=1e-5)
    old, new = (
        torch.cat([w.flatten() for w in one.model.layers[2].parameters()]).detach() for one in (base, tuned)
    )
    assert found.weight_change.sel(part="block 2") == pytest.approx(
        float((new - old).norm() / old.norm()), rel=1e-4
    )
    caseback.save_direction(found, tmp_path / "way.safetensors")
    way = caseback.load_direction(tmp_path / "way.safetensors", pair()[0])
    assert caseback.steer(pair()[0], PROMPTS, way, "Paris", "Tokyo").log_odds.notnull().all()


@pytest.mark.parametrize("engine", ["fast", "batched", "reference"])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_graft_of_activations_is_that_of_a_hook(engine, reverse):
    receiver, donor = modules(pair())[:: -1 if reverse else 1]
    found = caseback.graft(*pair(engine=engine), PROMPTS, ANSWER, "mlp", reverse=reverse)
    assert found.recovery.dims == ("prompt", "block")
    for prompt in PROMPTS:
        seen = []
        with donor.model.layers[1].mlp.register_forward_hook(lambda *call, seen=seen: seen.append(call[2])):
            goal = score(donor, prompt)
        with receiver.model.layers[1].mlp.register_forward_hook(lambda *_, seen=seen: seen[0]):
            grafted = score(receiver, prompt)
        wanted = (grafted - score(receiver, prompt)) / (goal - score(receiver, prompt))
        assert found.recovery.sel(prompt=prompt, block=1) == pytest.approx(wanted, abs=2e-3, rel=2e-3)


@pytest.mark.parametrize(
    ("parts", "names"),
    [
        ([("mlp", 2)], ["2.mlp", "2.post_attention_layernorm"]),
        ([("attention", 0), ("block", 3)], ["0.self_attn", "0.input_layernorm", "layers.3."]),
        ([("head", 1, head) for head in range(4)], ["1.self_attn"]),
        (["embedding"], ["embed_tokens"]),
        (["final norm", "unembedding"], ["model.norm", "lm_head"]),
    ],
)
def test_a_graft_of_weights_is_the_model_with_those_weights_copied_in(parts, names):
    base, tuned = modules(pair())
    found = caseback.graft(*pair(), PROMPTS, ANSWER, weights=True, parts=parts)
    np.testing.assert_allclose(
        found.grafted, [score(spliced(base, tuned, *names), p) for p in PROMPTS], atol=1e-4
    )
    back = caseback.graft(*pair(), PROMPTS[0], weights=True, parts=parts, reverse=True, scored=slice(None))
    wanted = kl(base, spliced(tuned, base, *names), encode(PROMPTS[0])).mean()
    assert -back.grafted.item() == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("weights", [False, True])
def test_a_change_in_one_head_is_found_in_that_head_alone(weights):
    base = pair()[0]
    tuned = copy.deepcopy(base.network.module)
    tuned.model.layers[2].self_attn.q_proj.weight.data[8:16] *= -2
    found = caseback.graft(base, loaded(tuned), PROMPTS, site="head", weights=weights, blocks=[1, 2])
    np.testing.assert_allclose(found.overall, [[0, 0, 0, 0], [0, 1, 0, 0]], atol=2e-3)


def test_a_tied_embedding_and_unembedding_are_grafted_apart():
    base, tuned = modules(pair("gpt2"))
    mixed = copy.deepcopy(base)
    mixed.lm_head.weight = tuned.lm_head.weight
    found = caseback.graft(*pair("gpt2"), PROMPTS[0], ANSWER, "ends")
    assert found.grafted.sel(part="unembedding").item() == pytest.approx(score(mixed, PROMPTS[0]), abs=1e-4)
    assert base.lm_head.weight is base.transformer.wte.weight


@pytest.mark.slow
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_all_the_parts_together_are_the_whole_change_in_every_family(family):
    base, tuned = pair(family)
    blocks = [("block", level) for level in range(base.blocks)]
    everything = [*blocks, "embedding", "final norm", "unembedding"]
    assert caseback.graft(base, tuned, PROMPTS, weights=True, parts=everything).overall == pytest.approx(
        1, abs=1e-3
    )
    inner = [name for name, part in tuned.network.module.named_modules() if part is tuned.network.blocks[2]]
    wanted = score(spliced(*modules((base, tuned)), f"{inner[0]}."), PROMPTS[0])
    found = caseback.graft(base, tuned, PROMPTS, ANSWER, "block", weights=True, blocks=2)
    assert found.grafted[0].item() == pytest.approx(wanted, abs=1e-3)
    last = caseback.graft(base, tuned, PROMPTS, parts=[("state", base.blocks), "final norm", "unembedding"])
    assert last.overall == pytest.approx(1, abs=1e-3)
    if base.network.levels("head"):
        assert caseback.graft(base, tuned, PROMPTS, site="head", weights=True).overall.notnull().any()


@pytest.mark.parametrize(
    "settings",
    [
        {},
        pytest.param({"use_dora": True, "modules_to_save": ["lm_head"]}, marks=pytest.mark.slow),
        pytest.param({"trainable_token_indices": encode(PROMPTS[0])}, marks=pytest.mark.slow),
    ],
)
def test_an_adapter_alone_is_enough_and_its_weights_are_held_once(settings):
    pytest.importorskip("peft")
    base = pair()[0]
    adapted = with_lora(base.network.module, lora_dropout=0.5, **settings)
    for weight in (weight for weight in adapted.parameters() if weight.requires_grad):
        weight.data *= 1.3
    tuned, merged = loaded(adapted), loaded(copy.deepcopy(adapted).merge_and_unload())
    within = versions.Versions(None, tuned)["base"]
    assert set(map(id, within.network.module.parameters())) <= set(map(id, adapted.parameters()))
    assert weights_checksum(within) == weights_checksum(base)
    found, wanted = caseback.diff(None, tuned, PROMPTS), caseback.diff(base, merged, PROMPTS)
    for name in ("kl", "weight_change"):
        np.testing.assert_allclose(found[name], wanted[name], atol=1e-4)
    for site, reverse in (("mlp", False), ("head", True), ("ends", False)):
        options = {"site": site, "weights": True, "reverse": reverse} | (
            {"blocks": 1} if site != "ends" else {}
        )
        got, expected = (
            caseback.graft(*two, PROMPTS, **options).overall for two in ((None, tuned), (base, merged))
        )
        np.testing.assert_allclose(got, expected, atol=1e-3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_an_adapter_that_changed_its_base_is_compared_with_the_saved_one(tmp_path):
    peft = pytest.importorskip("peft")
    base = caseback.load(tiny.save(tmp_path))
    adapted = with_lora(base.network.module)
    adapted.merge_adapter()
    wanted = kl(adapted.eval(), base.network.module, encode(PROMPTS[0]))
    np.testing.assert_allclose(caseback.diff(None, loaded(adapted), PROMPTS[0]).kl[0], wanted, atol=1e-5)
    settings = peft.PrefixTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    prefixed = loaded(peft.get_peft_model(copy.deepcopy(base.network.module), settings))
    assert not caseback.diff(None, prefixed, PROMPTS).attrs["identical"]
    with pytest.raises(UnsupportedError, match="tuned prefix"):
        caseback.graft(None, prefixed, PROMPTS, weights=True)


def test_added_tokens_get_the_mean_row_in_a_base_that_is_left_as_it_was():
    base = pair()[0]
    before, tuned = weights_checksum(base), caseback.load(*with_chat(moved(base.network.module)))
    conversation = [{"role": "user", "content": "It is May"}]
    wider, _ = with_chat(base.network.module)
    for weight in (wider.lm_head.weight, wider.model.embed_tokens.weight):
        weight.data[-1] = weight.data[:-1].mean(0)
    wanted = kl(tuned.network.module, wider, list(tuned.prompt(conversation).ids))
    np.testing.assert_allclose(caseback.diff(base, tuned, conversation).kl[0], wanted, atol=1e-5)
    assert caseback.graft(base, tuned, conversation, "May", "ends").recovery.notnull().all()
    assert weights_checksum(base) == before


def test_models_that_do_not_fit_together_take_turns(tmp_path, monkeypatch):
    folders = [tmp_path / "base", tmp_path / "tuned"]
    for folder, network in zip(folders, modules(pair()), strict=True):
        network.save_pretrained(folder)
        tiny.tokenizer().save_pretrained(folder)
    alive, read = weakref.WeakSet(), Source.weights

    def weights(*arguments):
        gc.collect()
        assert not alive
        alive.add(network := read(*arguments))
        return network

    monkeypatch.setattr(versions, "has_room_beside", lambda *_: False)
    monkeypatch.setattr(Source, "weights", weights)
    np.testing.assert_allclose(
        caseback.diff(*folders, PROMPTS).kl, caseback.diff(*pair(), PROMPTS).kl, atol=1e-6
    )
    np.testing.assert_allclose(
        *(caseback.graft(*two, PROMPTS).overall for two in (folders, pair())), atol=1e-4
    )
    with pytest.raises(UnsupportedError, match="both models at once"):
        caseback.graft(*folders, PROMPTS, weights=True)


def test_prompts_that_are_held_a_few_at_a_time_give_the_same(monkeypatch):
    wanted = caseback.diff(*pair(), PROMPTS).cosine, caseback.graft(*pair(), PROMPTS, weights=True).recovery
    monkeypatch.setattr("caseback.methods.diff.USUAL_BYTES", 1)
    np.testing.assert_allclose(caseback.diff(*pair(), PROMPTS).cosine, wanted[0], atol=1e-5)
    np.testing.assert_allclose(caseback.graft(*pair(), PROMPTS, weights=True).recovery, wanted[1], atol=1e-3)


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_an_interrupted_graft_leaves_both_models_as_they_were(error, monkeypatch):
    def state():
        return [
            (weights_checksum(model), model.network.make_up(), model.score(PROMPTS, "May").values.tolist())
            for model in pair()
        ]

    def interrupt(*_):
        assert weights_checksum(pair()[0]) != before[0][0]
        raise error

    before = state()
    monkeypatch.setattr(grafting, "divergence", interrupt)
    with pytest.raises(error):
        caseback.graft(*pair(), PROMPTS, weights=True, parts=[("block", 1), ("head", 2, 0), "unembedding"])
    assert state() == before


def test_identical_weights_are_said_to_be_so():
    base = pair()[0]
    same = loaded(copy.deepcopy(base.network.module))
    with pytest.warns(CasebackWarning, match="identical weights"):
        found = caseback.diff(base, same, PROMPTS)
    assert found.attrs["identical"] and found.kl.max() == 0
    with pytest.raises(CasebackError, match="identical weights"):
        caseback.graft(base, same, PROMPTS)


def test_half_precision_gives_about_the_same():
    halves = [loaded(copy.deepcopy(network).bfloat16()) for network in modules(pair())]
    for weights in (False, True):
        got, wanted = (
            caseback.graft(*two, PROMPTS, site="block", weights=weights).overall for two in (halves, pair())
        )
        np.testing.assert_allclose(got, wanted, atol=0.05)
    with pytest.raises(CasebackError, match="one dtype"):
        caseback.diff(halves[0], pair()[1], PROMPTS)


def test_the_results_are_drawn():
    found = caseback.diff(*pair(), PROMPTS)
    assert "disagree" in str(caseback.plot(found).to_dict()["title"])
    assert "Cosine" in str(caseback.plot(found, "cosine").to_dict()["title"])
    assert "weights" in str(caseback.plot(found.weight_change).to_dict()["title"])
    for options in ({"site": "head"}, {"site": "ends"}, {"parts": [("mlp", 1)]}):
        assert "Recovered" in str(
            caseback.plot(caseback.graft(*pair(), PROMPTS, **options)).to_dict()["title"]
        )


def other_words():
    return caseback.load(tiny.network("llama"), tiny.tokenizer(text=tiny.WORDS[::-1][:200]))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda b, t: caseback.diff(b, loaded(tiny.network("llama", num_hidden_layers=2)), "It"), "4 blocks"),
        (
            lambda b, t: caseback.diff(b, loaded(tiny.network("llama", intermediate_size=8)), "It"),
            "gate_proj",
        ),
        (lambda b, t: caseback.diff(b, other_words(), "It"), "tokenizers differ"),
        (lambda b, t: caseback.diff(None, t, "It"), "Only an adapter"),
        (lambda b, t: caseback.diff(b.network.module, t, "It"), "caseback.load"),
        (lambda b, t: caseback.diff(b, t, "It", positions=slice(9, None)), "no position"),
        (lambda b, t: caseback.graft(b, t, "It", site="neuron"), "no site"),
        (lambda b, t: caseback.graft(b, t, "It", site="state", weights=True), "no weights"),
        (lambda b, t: caseback.graft(b, t, "It", weights=True, positions=-1), "every position"),
        (lambda b, t: caseback.graft(b, t, "It", parts=["norm"]), "not a part"),
        (lambda b, t: caseback.graft(b, t, "It", parts=[("block", 9)]), "no block"),
        (lambda b, t: caseback.graft(b, t, "It", "is", scored=0), "its own tokens"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(CasebackError, match=cause):
        call(*pair())

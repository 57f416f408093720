"""Shares against values from a hand-written pass, against plain torch, and on a planted mechanism."""

from copy import deepcopy

import numpy as np
import planted_answer
import pytest
import tiny
import torch
import vl_convert

import caseback
from caseback import CasebackError, UnsupportedError
from caseback.methods.explanation_graph import units_of

PROMPT = "The capital of France is"
QUICK = ["gpt2", "llama", "gemma2", "bloom", "qwen3_moe"]
CHAT = (
    "{% for m in messages %}{{ m.role }}: {{ m.content + eos_token }}{% endfor %}"
    "{% if add_generation_prompt %}{{ 'assistant:' }}{% endif %}"
)
# For "The keys to the old cabinet" after a BOS: the score, the tokens, and (block, position, neuron, share).
KNOWN = {
    "gpt2": (
        2.6265,
        [1.0665, 0.4672, 0.6695, 0.2245, 0.2405, 0.4355, 0.1604],
        [(10, 6, 1318, 1.7199), (0, 0, 1612, 0.6042), (6, 2, 2674, -0.3098)],
    ),
    "smollm2": (
        3.7899,
        [1.8203, 0.6885, 2.0167, -0.1784, 0.0099, -0.0043, -0.5629],
        [(28, 6, 907, -1.3019), (25, 2, 1516, 1.1394), (0, 2, 870, 0.9417)],
    ),
}


def logits_of(model, ids):
    module = model.network.module
    if getattr(module.config, "attn_logit_softcapping", None):  # In transformers 5.17, sdpa drops the cap.
        (module := deepcopy(module)).set_attn_implementation("eager")
    with torch.no_grad():
        return module(torch.tensor([ids])).logits[0, -1].float().numpy()


def token(model, word):
    (id,) = model.tokens.encode(word)
    return id


@pytest.mark.parametrize("name", KNOWN)
def test_real_models_give_the_known_shares(name, request):
    model, (score, tokens, neurons) = request.getfixturevalue(name), KNOWN[name]
    ids = [model.tokens.tokenizer.bos_token_id, *model.tokens.encode("The keys to the old cabinet")]
    why = caseback.explain(model, ids, "are", against="is")
    assert why.score == pytest.approx(score, abs=5e-3)
    np.testing.assert_allclose(why.tokens, tokens, atol=5e-3)
    assert [why.neurons.values[*at] for *at, _ in neurons] == pytest.approx(
        [n[-1] for n in neurons], abs=5e-3
    )


@pytest.mark.parametrize(
    "family",
    [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in tiny.FAMILIES],
)
def test_the_tokens_and_the_biases_add_up_to_the_model_s_own_score(family):
    model = tiny.scrambled_model(family)
    why, logits = caseback.explain(model, PROMPT, "Paris"), logits_of(model, model.prompt(PROMPT).ids)
    wanted = logits[token(model, " Paris")] - logits.mean()
    assert [why.score, why.tokens.sum() + why.biases] == pytest.approx([wanted] * 2, abs=1e-4)
    assert (why.biases != 0) or not any("proj.bias" in name for name in model.network.module.state_dict())
    if why.heads.size:  # Every path out of a sender ends at the answer, or at the first node that it meets.
        shares = np.concatenate([why.tokens, why.graph.share])
        np.testing.assert_allclose(why.graph.edges.sum("receiver"), shares, atol=1e-4)
    else:
        with pytest.raises(UnsupportedError, match="no usable heads or neurons"):
            caseback.plot(why)


def test_bfloat16_gives_nearly_the_same_shares():
    low = caseback.load(tiny.scrambled("phi").bfloat16(), tokenizer=tiny.tokenizer())
    why, exact = (
        caseback.explain(model, PROMPT, "Paris", nodes=3) for model in (low, tiny.scrambled_model("phi"))
    )
    np.testing.assert_allclose([*why.tokens, why.biases], [*exact.tokens, exact.biases], atol=0.05)
    assert np.isfinite(why.graph.ablated).all()


@pytest.mark.parametrize(
    "bend", [torch.sin, lambda values: values + values.sigmoid()], ids=["sine", "held term"]
)
def test_a_model_whose_shares_do_not_add_up_is_refused(bend):
    network = tiny.network("llama")
    projection = network.model.layers[1].mlp.up_proj
    projection.forward = lambda states: bend(states @ projection.weight.T)
    with pytest.raises(
        UnsupportedError, match="could not show that the tokens' shares and the biases add up"
    ):
        caseback.explain(caseback.load(network, tokenizer=tiny.tokenizer()), PROMPT)


def test_the_caller_s_model_is_left_alone_and_may_not_change_under_a_graph():
    network = tiny.network("gpt2")
    model = caseback.load(network, tokenizer=tiny.tokenizer())
    with torch.inference_mode():
        why = caseback.explain(model, PROMPT, "Paris", "Tokyo")
    assert all(weight.requires_grad and weight.grad is None for weight in network.parameters())
    assert not any("forward" in vars(module) for module in network.modules())
    network.transformer.ln_f.weight.data *= 2
    with pytest.raises(CasebackError, match="has changed since"):
        caseback.plot(why)
    network.transformer.h[1].register_forward_hook(lambda _, args, states: states.sin())
    with pytest.raises(UnsupportedError, match="Remove any hook"):
        caseback.explain(model, PROMPT)


def test_each_node_is_ablated_as_plain_torch_would():
    model = tiny.scrambled_model("llama")
    graph, ids = caseback.explain(model, PROMPT, "Paris", "Tokyo", nodes=30).graph, model.prompt(PROMPT).ids
    assert set(graph.kind.values) == {"head", "neuron"} and graph["at"].min() > 0
    for unit, ablated in zip(units_of(graph), graph.ablated.values, strict=True):
        block, size = model.network.blocks[unit.block], 8 if unit.kind == "head" else 1

        def zero(_, args, unit=unit, size=size):
            args[0][0, unit.position, unit.number * size : (unit.number + 1) * size] = 0

        reader = block.self_attn.o_proj if unit.kind == "head" else block.mlp.down_proj
        with reader.register_forward_pre_hook(zero):
            logits = logits_of(model, ids)
        left = logits[token(model, " Paris")] - logits[token(model, " Tokyo")]
        assert ablated == pytest.approx(graph.score.item() - left, abs=1e-4)


def test_a_planted_mechanism_is_recovered_and_a_decoy_is_not():
    why = caseback.explain(planted_answer.model(), planted_answer.PROMPT, "Paris", "Tokyo", nodes=8)
    graph = why.graph
    large = [
        unit
        for unit, share in zip(units_of(graph), graph.share.values, strict=True)
        if share > 0.05 * why.score
    ]
    assert {(unit.kind, unit.block, unit.number) for unit in large} == planted_answer.MECHANISM
    assert why.tokens.idxmax().item() == why.tokens.token.values.tolist().index(" March")
    assert abs(why.heads.sel(block=1, head=0)).max() < 0.01 * why.score
    # The shares count a path once for each node on it, and `carried` only once.
    assert graph.share.sum() > 1.5 * why.score and graph.carried[-1] == pytest.approx(why.score, rel=0.1)
    assert graph.promotes.sel(node="neuron 1.0 at 7")[0] == " Paris"
    np.testing.assert_allclose(graph.looks.sel(node="head 2.3 at 7"), 1 / 8, atol=0.02)


def test_the_answer_defaults_to_the_model_s_own_and_any_token_of_a_reply_can_be_chosen():
    model = tiny.model("llama")
    ids = list(model.prompt(PROMPT).ids)
    for place in range(3):
        logits, why = logits_of(model, ids), caseback.explain(model, PROMPT, token=place or None)
        assert why.score == pytest.approx(logits.max() - logits.mean(), abs=1e-4) and len(why.tokens) == len(
            ids
        )
        ids.append(int(logits.argmax()))
    wanted = caseback.explain(model, f"{PROMPT} the", "United", "capital")
    at_fork = caseback.explain(model, PROMPT, "the United States", "the capital")
    by_index = caseback.explain(model, PROMPT, "the United States", "capital", token=-2)
    for why in (at_fork, by_index):
        assert (why.answer, why.against, why.score) == (" United", " capital", wanted.score)


def test_a_conversation_s_last_turn_is_the_reply():
    tokenizer = tiny.tokenizer()
    tokenizer.chat_template = CHAT
    model, asked = caseback.load(tiny.network("llama"), tokenizer), [{"role": "user", "content": PROMPT}]
    whole = caseback.explain(model, [*asked, {"role": "assistant", "content": "It is Paris now"}], token=2)
    begun = caseback.explain(model, [*asked, {"role": "assistant", "content": "It is"}], "Paris")
    answered = caseback.explain(model, asked, "It is Paris now", token=2)
    assert {(why.answer, why.score) for why in (whole, begun, answered)} == {(" Paris", whole.score)}


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([PROMPT, PROMPT],), {}, "One prompt is explained at a time"),
        (("",), {}, "at least one character"),
        ((PROMPT, "Paris", "Paris"), {}, "never differ"),
        ((PROMPT, "Paris", "Paris"), {"token": 0}, "is the answer itself"),
        ((PROMPT, "Paris"), {"token": 1}, "has no token 1"),
        ((PROMPT, ["Paris"]), {}, "must be text"),
        ((PROMPT,), {"token": -1}, "counts from 0"),
        ((PROMPT,), {"nodes": 0}, "from 1 up"),
        ((PROMPT * 200,), {}, "takes at most 512"),
    ],
)
def test_bad_arguments_are_refused(arguments, options, message):
    with pytest.raises(CasebackError, match=message):
        caseback.explain(tiny.model("llama"), *arguments, **options)


@pytest.mark.parametrize(
    "prompt", ["The", "'\"</text>{{ x }}\x1b " * 5], ids=["one token", "long, with markup"]
)
def test_the_plot_names_each_node_with_both_of_its_numbers(prompt):
    why = caseback.explain(tiny.model("gpt2"), prompt, "Paris", "Tokyo", nodes=4)
    picture = vl_convert.vegalite_to_svg(caseback.plot(why, width=500).to_dict()).replace("−", "-")
    assert "Why “Paris”, and not “Tokyo”?" in picture and "Left out" in picture and "\x1b" not in picture
    for node in why.graph.node.values:
        held = why.graph.sel(node=node)
        shown = [node.partition(" at")[0], f"{held.share:.2f}", f"{held.ablated:.2f}"]
        assert all(f">{text}<" in picture for text in shown)


def test_a_circuit_is_drawn_as_its_graph():
    edges, pair = (
        ["input->a1.h2<v>", "a1.h2->m2", "m2->logits"],
        ("It is May", "It is June", " Paris", " Tokyo"),
    )
    result = caseback.circuit(tiny.model("llama"), [pair], edges)
    for circuit in (result, edges):
        picture = vl_convert.vegalite_to_svg(caseback.plot(circuit).to_dict())
        assert "A circuit of 3 edges" in picture and "head 1.2" in picture and "MLP 1" not in picture
    assert "Each pair's score" in caseback.plot(result, "faithfulness").to_json()

"""Edges and gradients, held to plain torch, to ordinary patches, and to each other."""

import numpy as np
import pytest
import tiny
import torch

import caseback
from caseback.engine import batching, footprint
from caseback.methods.attribute import edge_attributions, site_attributions
from caseback.methods.circuit import circuits, edge_graph
from caseback.methods.pairs import aligned
from caseback.methods.swaps import state_swaps
from caseback.methods.token_pairs import token_pairs
from caseback.trials import ALL, Activation, Add, Site, Trial

SIMPLE = caseback.Pair("The capital of France is", "The capital of Japan is", " Paris", " Tokyo")
# They differ in length, in where they part, and in how many tokens and rows their answers take.
PAIRS = [
    SIMPLE,
    caseback.Pair(
        "Right now it is Monday the day", "Right now it is Friday the day", " Paris", " Tokyo Madrid"
    ),
    caseback.Pair("It is May later", "It is June later", [" May 12", " July"], " Tokyo"),
]
UNEQUAL = caseback.Pair(
    "The capital of the United States is", "The capital of Japan is", " Washington", " Tokyo"
)
QUICK = ("gpt2", "llama", "gpt_neox", "gemma4", "gemma4_shared")
WITHOUT = ("opt_post_norm", "gemma4_per_layer", "mamba2", "nemotron_h", "granite_hybrid", "falcon_h1")
WITH_EDGES = [
    pytest.param(family, marks=() if family in QUICK else pytest.mark.slow)
    for family in tiny.FAMILIES
    if family not in WITHOUT
]


def loaded(network):
    return caseback.load(network, tokenizer=tiny.tokenizer())


def random_masks(model, count=2):
    return np.random.default_rng(0).random((count, len(edge_graph(model).names))) < 0.7


@pytest.mark.parametrize("family", WITH_EDGES)
def test_all_edges_give_the_source_and_attribution_is_the_slope_along_each_edge(family):
    model = tiny.scrambled_model(family)
    edges, plain = model.gradients.edges(), caseback.patch(model, PAIRS, blocks=0, position=-1)
    every, slopes = torch.ones(len(edges.graph.names)), 0
    for batch in batching.batches(model.network, token_pairs(model, aligned(model, PAIRS)[1])):
        _, baseline = batch.record("target", edges.sites)
        scores = edges.scores(batch, baseline, every)
        np.testing.assert_allclose(scores, plain.source[batch.indices], atol=1e-4)
        none = edges.scores(batch, baseline, torch.zeros_like(every))
        np.testing.assert_allclose(none, plain.target[batch.indices], atol=1e-4)
        slopes += edges.gradient(batch, baseline, every, torch.sum) / len(PAIRS)
    np.testing.assert_allclose(
        caseback.attribute(model, PAIRS, steps=1), slopes, atol=1e-4 * slopes.abs().max().item()
    )
    assert {"gradients", "edges"} <= {check.name for check in model.later_checks}
    assert {check.name for check in model.later_checks if not check.passed} <= {"skips", "prefix", "qkv"}


@pytest.mark.parametrize("family", WITHOUT)
def test_a_model_whose_blocks_lack_two_plain_writes_has_gradients_and_no_edges(family):
    model = tiny.scrambled_model(family)
    assert caseback.attribute(model, PAIRS, "state", steps=1).notnull().all()
    with pytest.raises(caseback.UnsupportedError, match="no edges"):
        caseback.circuit(model, PAIRS, [])


@pytest.mark.parametrize(
    ("family", "present", "absent"),
    [
        ("gpt_neox", "a0.h1->m1", "a0.h1->m0"),
        ("gemma2", "a0->a1.h3<v>", "a0.h1->m0"),
        ("qwen3_5", "a1.h2->a2", "m1->a2.h0<q>"),
    ],
)
def test_the_graph_is_as_fine_as_each_block_allows(family, present, absent):
    assert present in edge_graph(tiny.model(family)).names
    with pytest.raises(caseback.CasebackError, match="has no edge"):
        caseback.circuit(tiny.model(family), SIMPLE, absent)


def test_an_attention_that_writes_nothing_is_not_taken_for_a_parallel_block():
    network = tiny.network("llama")
    torch.nn.init.zeros_(network.model.layers[1].self_attn.o_proj.weight)
    assert edge_graph(loaded(network)) == edge_graph(tiny.model("llama"))


@pytest.fixture(scope="module")
def ungrouped():
    """The tiny llama, with a copy of its group's key and value for each head."""
    network, weights = tiny.network("llama", num_key_value_heads=4), tiny.network("llama").state_dict()
    for name, weight in weights.items():
        if "k_proj" in name or "v_proj" in name:
            weights[name] = weight.view(2, 8, 32).repeat_interleave(2, 0).flatten(0, 1)
    network.load_state_dict(weights)
    return loaded(network)


def test_heads_that_share_a_key_each_have_edges_of_their_own(ungrouped):
    grouped, masks = tiny.model("llama"), random_masks(ungrouped)
    np.testing.assert_allclose(
        *(caseback.attribute(m, PAIRS, steps=2) for m in (grouped, ungrouped)), atol=1e-4
    )
    np.testing.assert_allclose(
        *(circuits(m, PAIRS, masks).logit_diff for m in (grouped, ungrouped)), atol=1e-4
    )


@pytest.mark.parametrize("ablation", ["target", "mean"])
@pytest.mark.parametrize("letter", "qkv")
def test_cutting_one_edge_is_path_patching_in_plain_torch(ungrouped, letter, ablation):
    network, other = ungrouped.network.module, caseback.Pair("It of the May is", "It of the day is", "1", "2")
    sender, receiver = network.model.layers[1], network.model.layers[2]
    source, *targets = (ungrouped.prompt(text).ids for text in (SIMPLE.source, SIMPLE.target, other.target))
    with torch.no_grad():
        outputs = []
        with sender.self_attn.o_proj.register_forward_pre_hook(lambda _, args: outputs.append(args[0])):
            stream = network(torch.tensor([source, *targets]), output_hidden_states=True).hidden_states[2][0]
        carried = outputs[0][1] if ablation == "target" else outputs[0][1:].mean(0)
        change = (carried - outputs[0][0])[:, 16:24] @ sender.self_attn.o_proj.weight[:, 16:24].T
        projection = getattr(receiver.self_attn, f"{letter}_proj")
        changed = projection(receiver.input_layernorm(stream + change))

        def put(_, args, output):
            output[0, :, 8:16] = changed[:, 8:16]

        with projection.register_forward_hook(put):
            logits = network(torch.tensor([source])).logits[0, -1]
    right, wrong = ungrouped.tokens.encode(" Paris Tokyo")
    kept = set(edge_graph(ungrouped).names) - {f"a1.h2->a2.h1<{letter}>"}
    found = caseback.circuit(tiny.model("llama"), [SIMPLE, other], kept, ablation).isel(pair=0)
    assert found.logit_diff.item() == pytest.approx((logits[right] - logits[wrong]).item(), abs=5e-6)
    assert abs(found.logit_diff - found.source) > 2e-5


def test_results_do_not_depend_on_how_pairs_are_batched(monkeypatch):
    model, masks = tiny.model("llama"), random_masks(tiny.model("llama"))

    def results():
        scores = [circuits(model, PAIRS, masks, how).logit_diff.values for how in ("target", "mean")]
        return [*scores, *(caseback.attribute(model, PAIRS, site, 2).values for site in ("edge", "key"))]

    together = results()
    each = dict(edge_attributions(model, aligned(model, PAIRS)[1], 2))
    np.testing.assert_allclose(np.mean(list(each.values()), 0), together[2], atol=1e-4)
    np.testing.assert_allclose(each[2], caseback.attribute(model, PAIRS[2], steps=2), atol=1e-4)
    monkeypatch.setattr(footprint, "MOST_TOKENS", 1)
    for got, wanted in zip(results(), together, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4)


def test_with_many_steps_the_input_s_edges_sum_to_the_gap_and_a_head_s_to_its_own():
    model = tiny.model("gpt2")
    edges, ends = caseback.attribute(model, SIMPLE, steps=17).to_series(), caseback.circuit(model, SIMPLE, [])
    assert edges.filter(like="input->").sum() == pytest.approx((ends.source - ends.target).item(), rel=0.2)
    for site, sender, place in (("head", "a1.h2->", (1, 2)), ("mlp", "m0->", 0)):
        wanted = caseback.attribute(model, SIMPLE, site, steps=17)[place].item()
        assert edges.filter(like=sender).sum() == pytest.approx(wanted, abs=1e-4)


def test_a_site_s_attribution_is_the_slope_of_a_small_patch_even_at_unequal_lengths():
    model = tiny.model("llama")
    _, matches = aligned(model, [UNEQUAL, PAIRS[2]])
    units = {"state": None, "query": 3, "key": 1, "value": 0, "head": 2, "attention": None, "neuron": 9}
    for index, maps in site_attributions(model, matches, list(units)):
        match = matches[index]
        for kind, unit in units.items():
            site, position = Site(kind, 1, unit), len(match.target.ids) - 2
            reads = (Trial(prompt, [Activation(site, ALL)]) for prompt in (match.source, match.target))
            (source,), (target,) = model.run(reads)
            way = source[match.counterpart[position]] - target[position]
            up, down = (
                match.difference(
                    list(model.run(match.contrast(match.target, [Add(site, position, step * way)])))
                )
                for step in (0.02, -0.02)
            )
            assert maps[kind][1, position, unit or 0] == pytest.approx((up - down) / 0.04, rel=0.02, abs=2e-4)


@pytest.mark.parametrize(("family", "skips"), [("llama", True), ("gemma4_shared", False)])
def test_a_swap_is_a_patch_with_a_gradient_and_skips_what_it_cannot_change(family, skips):
    network, seen, scores = tiny.scrambled(family), [], {}
    tiny.watch(network.model.layers[1].mlp, lambda states: seen.append("below"))
    tiny.watch(network.model.layers[2].mlp, lambda states: seen.append(states.shape[1]))
    model, pairs = loaded(network), [UNEQUAL, PAIRS[1]]
    _, matches = aligned(model, pairs)
    (swap,) = state_swaps(model, matches, 2, [[len(match.target.ids) - 1] for match in matches])
    wanted = caseback.patch(model, pairs, blocks=1, position=-1).logit_diff.max(["block", "position"])

    def slope(at):
        share = torch.tensor(at, requires_grad=True)
        seen.clear()
        return swap.gradient(
            lambda source, target: target + share * (source - target),
            share,
            lambda _, found: scores.setdefault(at, found),
        )

    slope(1.01), slope(0.99)
    assert slope(1.0).item() == pytest.approx((scores[1.01] - scores[0.99]).mean().item() / 0.02, rel=0.02)
    assert seen == ["below"] * (not skips) + [len(matches[1].target.ids) + 1 - 3]  # a lead, less a prefix
    np.testing.assert_allclose(scores[1.0].detach(), wanted[swap.pairs], atol=1e-4)
    assert all(weight.grad is None for weight in network.parameters())


def test_a_cut_edge_is_scaled_by_the_blocks_that_it_passes():
    model = tiny.scrambled_model("gemma4")
    network, writes = model.network.module, []
    blocks, (source, target) = (
        network.model.layers,
        (model.prompt(t).ids for t in (SIMPLE.source, SIMPLE.target)),
    )
    with torch.no_grad():
        with blocks[1].post_feedforward_layernorm.register_forward_hook(lambda *call: writes.append(call[2])):
            network(torch.tensor([source, target]))
        change = (writes[0][1] - writes[0][0]) * blocks[1].layer_scalar * blocks[2].layer_scalar
        with blocks[3].pre_feedforward_layernorm.register_forward_pre_hook(lambda _, args: args[0] + change):
            logits = network(torch.tensor([source])).logits[0, -1]
    right, wrong = model.tokens.encode(" Paris Tokyo")
    found = caseback.circuit(model, SIMPLE, set(edge_graph(model).names) - {"m1->m3"})
    assert found.logit_diff.item() == pytest.approx((logits[right] - logits[wrong]).item(), abs=2e-5)
    assert abs(found.logit_diff - found.source) > 1e-3


def test_an_edge_into_a_block_whose_keys_are_shared_counts_though_that_block_s_write_is_cut():
    model = tiny.scrambled_model("gemma4_shared")
    found = caseback.circuit(model, SIMPLE, ["input->a1", "a3->logits"])
    assert abs(found.logit_diff - found.target) > 1e-3


def test_a_model_in_training_is_left_as_it_was_even_from_inference_mode():
    network = tiny.network("gpt2").train()
    network.transformer.wpe.requires_grad_(False)
    network.transformer.ln_f.weight.grad = torch.ones(32)
    model = loaded(network)
    with torch.inference_mode():
        found = caseback.attribute(model, PAIRS, steps=2)
        assert caseback.find_circuit(model, PAIRS, 60, updates=2)
        assert caseback.attribute(model, PAIRS, "neuron", steps=1).notnull().all()
        assert torch.is_inference_mode_enabled() and not torch.is_grad_enabled()
    np.testing.assert_allclose(found, caseback.attribute(tiny.model("gpt2"), PAIRS, steps=2), atol=1e-5)
    assert network.training and torch.is_grad_enabled()
    assert [name for name, w in network.named_parameters() if not w.requires_grad] == [
        "transformer.wpe.weight"
    ]
    assert [w.grad.sum().item() for w in network.parameters() if w.grad is not None] == [32]
    assert not any(
        m._forward_hooks or m._forward_pre_hooks or "forward" in vars(m) for m in network.modules()
    )


def test_a_module_that_hides_its_gradient_fails_the_self_check():
    network = tiny.network("llama")
    mlp = network.model.layers[1].mlp
    mlp.forward = lambda states, forward=mlp.forward: forward(states).detach()
    with pytest.raises(caseback.UnsupportedError, match="finite differences"):
        caseback.attribute(loaded(network), SIMPLE, "head")


def test_a_block_that_reads_the_stream_in_a_hidden_way_fails_the_self_check():
    network = tiny.network("llama")
    block, seen = network.model.layers[2], []
    tiny.watch(block, seen.append)
    block.mlp.forward = lambda states, forward=block.mlp.forward: forward(states) + seen[-1].tanh()
    with pytest.raises(caseback.UnsupportedError, match="none the target's"):
        caseback.circuit(loaded(network), SIMPLE, [])


def test_a_caller_s_hook_is_refused_until_it_is_removed():
    model = loaded(tiny.network("gpt2"))
    hook = model.network.blocks[1].register_forward_hook(lambda *_: None)
    with hook, pytest.raises(caseback.UnsupportedError, match="forward hook"):
        caseback.attribute(model, SIMPLE)
    assert caseback.attribute(model, SIMPLE, "mlp").notnull().all()


@pytest.mark.slow
def test_adapters_have_the_edges_of_their_merged_weights():
    peft = pytest.importorskip("peft")
    options = peft.LoraConfig(r=2, target_modules="all-linear", init_lora_weights=False)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        adapted = peft.get_peft_model(tiny.network("llama"), options).eval()
    results = []
    for make in (lambda: adapted, adapted.merge_and_unload):
        model = loaded(make())
        scores = circuits(model, PAIRS, random_masks(model)).logit_diff
        results.append([scores, caseback.attribute(model, PAIRS), caseback.attribute(model, PAIRS, "neuron")])
    for got, wanted in zip(*results, strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-3 * abs(wanted).max().item())


@pytest.mark.slow
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_precisions_give_the_same_attributions_roughly(dtype):
    found = caseback.attribute(loaded(tiny.network("llama", dtype=dtype)), PAIRS)
    wanted = caseback.attribute(loaded(tiny.network("llama", dtype=dtype).float()), PAIRS)
    assert np.corrcoef(found, wanted)[0, 1] > 0.98


@pytest.mark.slow
def test_longrope_s_long_prompts_are_neither_padded_nor_begun_from_a_prefix():
    model = tiny.model("phi3")
    pairs = [
        SIMPLE,
        caseback.Pair(*(f"Today 12345678 {t}" for t in (SIMPLE.source, SIMPLE.target)), "1", "2"),
    ]
    with pytest.warns(caseback.FallbackWarning, match="moves every position"):
        wanted = caseback.patch(model, pairs, blocks=0, position=-1).source
    np.testing.assert_allclose(
        caseback.circuit(model, pairs, edge_graph(model).names).logit_diff, wanted, atol=1e-4
    )

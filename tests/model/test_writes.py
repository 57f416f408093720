"""Each write goes by its true name, and is what a plain hook on that module would see and change."""

import numpy as np
import pytest
import tiny
import torch

import caseback

pytestmark = pytest.mark.filterwarnings("ignore::caseback.FallbackWarning")

PAIR = caseback.Pair("The capital of France is", "The capital of Japan is", " Paris", " Tokyo")
GEMMA = {"attention": ["post_attention_layernorm"], "mlp": ["post_feedforward_layernorm"]}
# For each block: the kinds of write that it has, and the modules that make them.
WRITES = {
    "mamba2": [{"mixer": ["mixer"]}] * 4,
    "nemotron_h": [{kind: ["mixer"]} for kind in ("mixer", "mlp", "attention", "mlp")],
    "gemma4": [GEMMA] * 4,
    "gemma4_per_layer": [GEMMA | {"extra": ["post_per_layer_input_norm"]}] * 4,
    "falcon_h1": [{"attention": ["self_attn"], "mixer": ["mamba"], "mlp": ["feed_forward"]}] * 4,
    "phi": [{"attention": ["self_attn"], "mlp": ["mlp"]}] * 4,
    "bloom": [{"attention": ["self_attention.dense"], "mlp": ["mlp.dense_4h_to_h"]}] * 4,
    "granite_hybrid": [
        {"attention": [name], "mlp": ["block_sparse_moe", "shared_mlp"]}
        for name in ("mamba", "self_attn") * 2
    ],
}


@torch.no_grad()
def patched_by_hooks(model, modules):
    """The pair's score, with these modules' outputs taken from the source at the subject."""
    ids = torch.tensor([model.prompt(text).ids for text in (PAIR.source, PAIR.target)])

    def copy(_, args, output):
        states = output[0] if isinstance(output, tuple) else output
        states[1, -2] = states[0, -2]

    handles = [module.register_forward_hook(copy) for module in modules]
    logits = model.network.module(ids, use_cache=False).logits[1, -1]
    for handle in handles:
        handle.remove()
    right, wrong = model.tokens.encode(" Paris Tokyo")
    return (logits[right] - logits[wrong]).item()


@pytest.mark.parametrize("family", WRITES)
def test_patching_a_write_is_hooking_the_modules_that_make_it(family):
    model = tiny.scrambled_model(family)
    for site in ("attention", "mixer", "mlp", "extra", "writes"):
        wanted = {}
        for level, kinds in enumerate(WRITES[family]):
            if names := [name for kind in kinds if site in (kind, "writes") for name in kinds[kind]]:
                wanted[level] = patched_by_hooks(model, map(model.network.blocks[level].get_submodule, names))
        if not wanted:
            with pytest.raises(caseback.UnsupportedError, match=f"no usable '{site}'.*write through"):
                caseback.patch(model, PAIR, site)
            continue
        found = caseback.patch(model, PAIR, site, position=-2).logit_diff
        assert found.block.values.tolist() == list(wanted)
        np.testing.assert_allclose(found.squeeze(), list(wanted.values()), atol=1e-4)


@pytest.mark.parametrize("family", WRITES)
def test_half_precision_finds_the_same_writes(family):
    exact = tiny.scrambled_model(family).network
    rounded = caseback.load(tiny.scrambled(family).to(torch.bfloat16), tiny.tokenizer()).network
    assert list(map(rounded.writes, range(4))) == list(map(exact.writes, range(4)))
    np.testing.assert_allclose(rounded.carries, exact.carries, rtol=0.01)


def names_of_writes(network):
    found = caseback.load(network, tiny.tokenizer(), engine="reference").network
    names = {module: name for name, module in network.named_modules()}
    writes = [site for level in range(found.depth) for site in found.writes(level)]
    return found.carries, [(site.kind, names[found.place(site).module]) for site in writes]


@pytest.mark.parametrize(("family", "scale"), [("gemma3", 300), ("llama", 500), ("bloom", 1)])
def test_in_half_precision_no_norm_is_taken_for_a_write_beside_a_large_stream(family, scale):
    for seed in range(3):
        network = tiny.network(family, seed)
        network.get_input_embeddings().weight.data.mul_(scale)
        for name, weight in network.named_parameters():
            if family == "gemma3" and ".post_" in name:
                weight.data.fill_(90)
        exact = names_of_writes(network)
        assert [kind for kind, _ in exact[1]] == ["attention", "mlp"] * 4
        assert names_of_writes(network.to(torch.bfloat16)) == exact


def test_a_state_space_layer_that_a_shared_attention_feeds_is_a_mixer():
    blocks = {"layers_block_type": ["mamba", "hybrid"] * 2, "n_mamba_heads": 4, "mamba_d_state": 8}
    _, writes = names_of_writes(tiny.built("zamba2", **blocks, chunk_size=8, use_mem_rope=False))
    assert [kind for kind, _ in writes] == ["mixer"] * 4


def test_a_direct_effect_is_scaled_by_the_blocks_above_it():
    model = tiny.scrambled_model("gemma4")
    network, outputs = model.network.module, []
    block = network.model.layers[1]
    ids = torch.tensor([model.prompt(text).ids for text in (PAIR.source, PAIR.target)])

    def take_head_2(_, args):
        args[0][1, -1, 16:24] = args[0][0, -1, 16:24]

    with torch.no_grad():
        with block.post_attention_layernorm.register_forward_hook(
            lambda *call: outputs.append(call[2][1, -1])
        ):
            network(ids)
            with block.self_attn.o_proj.register_forward_pre_hook(take_head_2):
                network(ids)
        change = (outputs[1] - outputs[0]) * torch.cat(
            [b.layer_scalar for b in network.model.layers[1:]]
        ).prod()
        before = network(ids).logits[1, -1]
        with network.model.norm.register_forward_pre_hook(lambda _, args: args[0] + change):
            moved = network(ids).logits[1, -1] - before
    right, wrong = model.tokens.encode(" Paris Tokyo")
    found = caseback.direct_effect(model, PAIR).effect.sel(block=1, head=2).item()
    assert found == pytest.approx((moved[right] - moved[wrong]).item(), abs=1e-5)


def test_a_shortcut_that_fails_its_check_is_announced():
    assert any("smaller chunks" in why for why in tiny.scrambled_model("granite_hybrid").fallbacks)


def test_attention_with_an_indexer_has_edges_and_no_queries():
    model = tiny.scrambled_model("deepseek_v32")
    assert caseback.attribute(model, PAIR, steps=1).notnull().all()
    with pytest.raises(caseback.UnsupportedError, match="no usable 'query'"):
        caseback.attribute(model, PAIR, "query")

"""Tiny random-weight models of many families, with a small tokenizer that needs no download."""

from functools import cache

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

import caseback

COMMON = {
    "hidden_size": 32,
    "num_hidden_layers": 4,
    "num_attention_heads": 4,
    "max_position_embeddings": 512,
    "pad_token_id": None,
    "bos_token_id": 0,
    "eos_token_id": 0,
}
GROUPED = {"intermediate_size": 48, "num_key_value_heads": 2}
WINDOWED = GROUPED | {"sliding_window": 4}
MIXED = {"head_dim": 8, "layer_types": ["sliding_attention", "full_attention"] * 2}
EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
LINEAR = {
    "head_dim": 8,
    "layer_types": ["linear_attention", "full_attention"] * 2,
    "linear_key_head_dim": 8,
    "linear_value_head_dim": 8,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 1e4,
    "short_factor": [1.0] * 4,
    "long_factor": [4.0] * 4,
    "original_max_position_embeddings": 12,
}
GEMMA4 = WINDOWED | MIXED | {"global_head_dim": 8}
PER_LAYER = {"hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 600}
MAMBA = {"mamba_n_heads": 4, "mamba_d_head": 16, "mamba_d_state": 8, "mamba_chunk_size": 8}
# A name for each case: its model type, and what sets it apart.
FAMILIES = {
    "gpt2": ("gpt2", {}),
    "llama": ("llama", GROUPED),
    "qwen2": ("qwen2", WINDOWED | {"use_sliding_window": True, "max_window_layers": 2}),
    "qwen3": ("qwen3", GROUPED | {"hidden_size": 64, "head_dim": 32}),
    "qwen3_moe": ("qwen3_moe", GROUPED | EXPERTS),
    "mistral": ("mistral", WINDOWED),
    "phi3": ("phi3", GROUPED | {"rope_parameters": LONGROPE, "original_max_position_embeddings": 12}),
    "gemma2": ("gemma2", WINDOWED | MIXED | {"final_logit_softcapping": 0.5, "attn_logit_softcapping": 2.0}),
    "gemma3": ("gemma3_text", WINDOWED | MIXED),
    "olmo2": ("olmo2", GROUPED),
    "gpt_neox": ("gpt_neox", {"intermediate_size": 48}),
    "falcon": ("falcon", {}),
    "cohere": ("cohere", GROUPED),
    "granite": (
        "granite",
        GROUPED | {"residual_multiplier": 0.3, "embedding_multiplier": 4.0, "logits_scaling": 3.0},
    ),
    "opt": ("opt", {"ffn_dim": 48, "word_embed_proj_dim": 32}),
    "opt_post_norm": ("opt", {"ffn_dim": 48, "word_embed_proj_dim": 16, "do_layer_norm_before": False}),
    "bloom": ("bloom", {}),
    "gpt_oss": ("gpt_oss", WINDOWED | MIXED | {"num_local_experts": 4, "num_experts_per_tok": 2}),
    "qwen3_next": ("qwen3_next", GROUPED | EXPERTS | LINEAR | {"shared_expert_intermediate_size": 16}),
    "qwen3_5": ("qwen3_5_text", GROUPED | LINEAR),
    "llama4": (
        "llama4_text",
        GROUPED
        | {"head_dim": 8, "num_local_experts": 4, "intermediate_size_mlp": 48, "attention_chunk_size": 8}
        | {"floor_scale": 256},
    ),
    "lfm2": ("lfm2", GROUPED | {"layer_types": ["conv", "full_attention"] * 2}),
    "phi": ("phi", GROUPED),
    "gemma4": ("gemma4_text", GEMMA4 | {"hidden_size_per_layer_input": 0}),
    "gemma4_per_layer": ("gemma4_text", GEMMA4 | PER_LAYER | {"num_kv_shared_layers": 2}),
    "gemma4_shared": ("gemma4_text", GEMMA4 | {"hidden_size_per_layer_input": 0, "num_kv_shared_layers": 2}),
    "mamba2": ("mamba2", {"num_heads": 4, "head_dim": 16, "n_groups": 1, "state_size": 8, "chunk_size": 8}),
    "nemotron_h": (
        "nemotron_h",
        GROUPED
        | {"layers_block_type": ["mamba", "mlp", "attention", "mlp"], "head_dim": 8, "n_groups": 1}
        | {"mamba_num_heads": 4, "mamba_head_dim": 8, "ssm_state_size": 8, "chunk_size": 8},
    ),
    "granite_hybrid": (
        "granitemoehybrid",
        GROUPED
        | MAMBA
        | {"layer_types": ["mamba", "attention"] * 2, "residual_multiplier": 0.3}
        | {"num_local_experts": 4, "num_experts_per_tok": 2, "shared_intermediate_size": 16},
    ),
    "falcon_h1": ("falcon_h1", GROUPED | MAMBA | {"mamba_d_ssm": 64, "attention_out_multiplier": 0.7}),
    "deepseek_v32": (
        "deepseek_v32",
        {"intermediate_size": 48, "num_key_value_heads": 4, "kv_lora_rank": 8, "q_lora_rank": 16}
        | {"qk_rope_head_dim": 4, "qk_nope_head_dim": 4, "v_head_dim": 8, "first_k_dense_replace": 2}
        | {"n_routed_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
        | {"n_group": 1, "topk_group": 1, "index_n_heads": 2, "index_head_dim": 8},
    ),
}
WORDS = (
    "The capital of France Japan Spain is Paris Tokyo Madrid the United States Washington official language "
    "past tense It Today Right now it later day month "
    "Monday Tuesday Wednesday Thursday Friday Saturday Sunday "
    "January February March April May June July August September October November December"
)


def tokenizer(size=600, text=WORDS):
    """Byte-level BPE that knows the words of `text`, and splits numbers into digits."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=size,
        special_tokens=["<|endoftext|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator([text], trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<|endoftext|>", eos_token="<|endoftext|>"
    )


def network(family, seed=0, dtype=torch.float32, **changes):
    """A transformers model. Its weights are large enough that attention is far from uniform."""
    model_type, options = FAMILIES[family]
    return built(model_type, seed, dtype, **options | changes)


def built(model_type, seed=0, dtype=torch.float32, **options):
    settings = COMMON | {"vocab_size": len(tokenizer()), "initializer_range": 0.15, "init_std": 0.15}
    config = AutoConfig.for_model(model_type, **settings | options)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return AutoModelForCausalLM.from_config(config, dtype=dtype).eval()


def scrambled(family, **changes):
    """With every weight and saved buffer drawn at random, so that no default of 1 or 0 hides a step."""
    drawn, rng = network(family, **changes), torch.Generator().manual_seed(0)
    for values in drawn.state_dict().values():
        if values.is_floating_point() and (values == values.flatten()[0]).all():
            values += 0.4 * torch.rand(values.shape, generator=rng) - 0.3
    return drawn


@cache
def scrambled_model(family):
    """A shared caseback model of those weights."""
    return caseback.load(scrambled(family), tokenizer=tokenizer())


@cache
def model(family, engine="fast"):
    """A shared caseback model, which tests must not change."""
    return caseback.load(network(family), tokenizer=tokenizer(), engine=engine)


def watch(module, see):
    """Call `see` with each input of `module`. A hook would send the model to the reference engine."""
    forward = module.forward

    def watched(*args, **kwargs):
        see(args[0] if args else kwargs["hidden_states"])
        return forward(*args, **kwargs)

    module.forward = watched


def save(folder, family="llama", **changes):
    network(family, **changes).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder

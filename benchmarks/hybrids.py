"""State sweeps on models with recurrent or convolutional blocks, against the reference engine.

The models are untrained, with the widths of published ones, eight blocks, and SmolLM2's tokenizer.
"""

import warnings
from functools import partial

from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

import caseback
from benchmarks.sweeps import capital_pairs, swept
from benchmarks.timing import compare

BLOCKS, TARGET = 8, 5
_LINEAR = {"head_dim": 256, "num_key_value_heads": 2, "linear_num_key_heads": 16}
SHAPES = {
    "qwen3_5_text": _LINEAR
    | {
        "hidden_size": 1024,
        "intermediate_size": 3584,
        "num_attention_heads": 8,
        "linear_num_value_heads": 16,
    },
    # Qwen3-Next has 512 experts in a block, which would not fit here.
    "qwen3_next": _LINEAR | {"hidden_size": 2048, "num_experts": 16, "num_experts_per_tok": 2},
    "lfm2": {"hidden_size": 1024, "intermediate_size": 6656, "num_attention_heads": 16}
    | {"layer_types": ["conv", "conv", "full_attention", "conv"] * (BLOCKS // 4)},
}
SHOTS = "The capital of Peru is Lima.\nThe capital of Kenya is Nairobi.\nThe capital of Cuba is Havana.\n"


def after(shots, pairs):
    return [
        caseback.Pair(shots + p.source, shots + p.target, p.source_answer, p.target_answer) for p in pairs
    ]


def main(names=tuple(SHAPES), rounds=3):
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M")
    warnings.simplefilter("ignore", caseback.FallbackWarning)
    for name in names:
        config = AutoConfig.for_model(
            name, vocab_size=len(tokenizer), num_hidden_layers=BLOCKS, **SHAPES[name]
        )
        module = AutoModelForCausalLM.from_config(config).float()
        model, reference = (caseback.load(module, tokenizer, engine=own) for own in ("fast", "reference"))
        # The reference engine takes minutes for each pair that has examples.
        for what, shots, count in (("4 bare pairs", "", 4), ("a pair after three examples", SHOTS, 1)):
            pairs = after(shots, capital_pairs()[:count])
            title = f"state sweep, {what}, {name} on the {model.engine.name} engine"
            slow, fast = (partial(swept, own, pairs, "state") for own in (reference, model))
            compare(title, slow, fast, TARGET, rounds)

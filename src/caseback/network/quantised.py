"""Quantised checkpoints: how large they are in memory, and which of them cannot be studied."""

import copy
from typing import Any

from torch import nn
from transformers.quantizers import AutoHfQuantizer

from caseback.errors import CasebackError
from caseback.network.explaining import explained
from caseback.network.types import CausalLM, Config

# Where these have no kernel, transformers expands them to full size as it loads them.
_EXPANDABLE_BITS = {"fp8": 8, "mxfp4": 4.25}
_USUAL_BITS = 4


def quantisation(config: Config) -> dict[str, Any]:
    """The checkpoint's `quantization_config`, or nothing if it is not quantised."""
    for holder in (config, config.get_text_config(decoder=True)):
        if settings := getattr(holder, "quantization_config", None):
            return settings if isinstance(settings, dict) else settings.to_dict()
    return {}


def unquantised(config: Config) -> Config:
    """A copy of `config` for the same architecture in floating point."""
    plain = copy.deepcopy(config)
    for holder in (plain, plain.get_text_config(decoder=True)):
        vars(holder).pop("quantization_config", None)
    return plain


def bits_per_weight(settings: dict[str, Any]) -> float | None:
    """The bits in memory of each quantised weight, or None if they are held in floating point here."""
    if not settings:
        return None
    method = settings.get("quant_method")
    if method in _EXPANDABLE_BITS:
        with explained(f"Cannot use {method} weights here", "Use the model's unquantised checkpoint."):
            quantizer = AutoHfQuantizer.from_config(dict(settings), pre_quantized=True)
            quantizer.validate_environment(device_map=None)
        return None if quantizer.quantization_config.dequantize else _EXPANDABLE_BITS[method]
    if settings.get("load_in_8bit"):
        return 8
    groups = (settings.get("config_groups") or {}).values()  # compressed-tensors
    declared = [settings.get("bits"), *((group.get("weights") or {}).get("num_bits") for group in groups)]
    return max(filter(None, declared), default=_USUAL_BITS)


def quantised_count(model: CausalLM) -> int:
    """How many of the weights a quantiser packs: the matrices, but for the embeddings and the unembedding."""
    whole = [model.get_output_embeddings(), *(m for m in model.modules() if isinstance(m, nn.Embedding))]
    spared = {weight for module in whole for weight in module.parameters()}
    return sum(weight.numel() for weight in model.parameters() if weight.ndim > 1 and weight not in spared)


def check_tokens_are_independent(config: Config, model: "CausalLM | None" = None) -> None:
    """Refuse bitsandbytes' LLM.int8, by the config or by the layers of a loaded `model`."""
    settings = quantisation(config)
    thresholds = [settings.get("llm_int8_threshold", 6.0)] if settings.get("load_in_8bit") else []
    for layer in model.modules() if model is not None else ():
        if type(layer).__name__ == "Linear8bitLt":
            thresholds.append(layer.state.threshold)
    if any(thresholds):
        raise CasebackError(
            "This model is quantised to int8 by bitsandbytes, which picks its outlier features from all the "
            "tokens of a batch, so a token's state depends on later tokens and on other prompts. Use the "
            "unquantised or the 4-bit model, or quantise it with llm_int8_threshold=0."
        )

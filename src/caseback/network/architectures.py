"""Which architectures predict the next token, and building one from its config."""

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoModelForImageTextToText

from caseback.network.explaining import explained
from caseback.network.quantised import unquantised
from caseback.network.types import CausalLM, Config


def is_causal(config: Config) -> bool:
    """Whether `config` is that of a causal language model, or of one that can also be shown images."""
    if "AutoModelForCausalLM" in getattr(config, "auto_map", {}):
        return True
    # Encoders such as BERT have a causal class too, which is only causal if the config says so.
    masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
    if config.is_encoder_decoder or (masked and not getattr(config, "is_decoder", False)):
        return False
    return type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING or _wraps_a_text_model(config)


def auto_class(config: Config) -> type[AutoModelForCausalLM | AutoModelForImageTextToText]:
    """The transformers class that builds a model of `config` with its unembedding."""
    return AutoModelForImageTextToText if _wraps_a_text_model(config) else AutoModelForCausalLM


def from_config(config: Config, dtype: torch.dtype, trust_remote_code: bool) -> CausalLM:
    """A model with random, unquantised weights, on torch's default device."""
    remedy = "Load the model by its name or folder, with trust_remote_code=True if it has code of its own."
    with explained(f"Cannot build a {config.model_type} model from its config", remedy):
        return auto_class(config).from_config(
            unquantised(config), dtype=dtype, trust_remote_code=trust_remote_code
        )


def _wraps_a_text_model(config: Config) -> bool:
    """Mistral 3, Qwen3-VL and the like have no causal class. Given no image, they run their text model."""
    return (
        type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING
        and "AutoModelForCausalLM" not in getattr(config, "auto_map", {})
        and type(config) in transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING
    )

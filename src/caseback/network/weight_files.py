"""Loading a checkpoint's weights into memory, and refusing those that do not match its config."""

import os
import re
from collections.abc import Iterable
from typing import Any
from unittest.mock import patch

import torch
from safetensors import safe_open

from caseback.errors import CasebackError
from caseback.network.architectures import auto_class
from caseback.network.explaining import explained
from caseback.network.quantised import quantisation
from caseback.network.types import CausalLM, Config

# transformers passes over those that a family declares. These, too, play no part in a prediction.
_IDLE = (
    # Constants that older code saved: masks, positions and rotary tables.
    r"(^|\.)(masked_bias|causal_mask|position_ids|inv_freq|cos_cached|sin_cached|_float_tensor)$",
    r"(^|\.)(attn|attention)\.bias$",
    r"(^|\.)embed_positions\.weights$",
    # Heads that were trained beside the language model's, and the towers of a model that sees or hears.
    r"^(model\.)?(v_head|value_head|multiple_choice_head|mtp|mtp_layers)\.",
    r"^(model\.)?(visual|vision_\w+|audio_\w+|embed_vision|embed_audio|multi_modal_projector)\.",
)
_IDLE_IF_QUANTISED = r"\.(k_scale|v_scale|kv_scale|g_idx)$"
_AGAIN = "Download or save the model again, or pass --untrained for random weights."
_MISMATCH = "Give it the config.json that was saved with these weights, or save the model again."


def read_weights(
    name: str, path: str, config: Config, dtype: torch.dtype, device: str, **options: object
) -> CausalLM:
    """The transformers model at `path`, which the user called `name`, without any adapter that lies there."""
    # Otherwise a repository with only .bin files makes transformers open a conversion request on the hub.
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
    # transformers hangs when it casts weights on their way to an Apple GPU, so they are cast on the CPU.
    by_way_of_cpu = device.startswith("mps")
    with (
        explained(f"Cannot load the weights of {name!r}", _AGAIN),
        # If transformers applies an adapter itself, it no longer reports which base weights are missing.
        patch("transformers.integrations.peft.is_peft_available", return_value=False),
        patch("transformers.modeling_utils.safe_open", side_effect=_unmapped) as unmapped,
    ):
        model, report = auto_class(config).from_pretrained(
            path,
            dtype=dtype,
            device_map="cpu" if by_way_of_cpu else device,
            output_loading_info=True,
            ignore_mismatched_sizes=True,  # Its own refusal points to a report that is not shown.
            **options,
        )
        _check_report(name, config, report)
        if by_way_of_cpu:
            return model.to(device)
        if not unmapped.called:  # It was a .bin file.
            _copy_from_files(model)
    return model


def _unmapped(*args: Any, **options: Any) -> safe_open:
    """Reads a tensor at a time. Mapped, the whole file would stay in memory until the last was copied."""
    return safe_open(*args, **options | {"backend": "pread"})


def _copy_from_files(model: CausalLM) -> None:
    """A weight that is mapped from a file changes when the file is written over."""
    for weight in (*model.parameters(), *model.buffers()):
        # torch can resize only the memory that it allocated. A subclass may have no memory of its own.
        if weight.is_cpu and type(weight.data) is torch.Tensor and not weight.untyped_storage().resizable():
            weight.data = weight.data.clone()


def _check_report(name: str, config: Config, report: dict[str, set]) -> None:
    if missing := sorted(report["missing_keys"]):
        raise CasebackError(f"{name!r} lacks {len(missing)} weights, such as {missing[0]}. {_AGAIN}")
    if misshapen := sorted(report["mismatched_keys"]):
        key, saved, wanted = misshapen[0]
        raise CasebackError(
            f"{name!r} has {len(misshapen)} weights of another shape than its config says, such as {key}, "
            f"which is {list(saved)} and not {list(wanted)}. {_MISMATCH}"
        )
    if unused := _needed(report["unexpected_keys"], config):
        raise CasebackError(
            f"{name!r} has {len(unused)} saved weights that its config does not use, so another model would "
            f"be measured: {', '.join(unused[:3])}{' and more' if unused[3:] else ''}. {_MISMATCH} To leave "
            "them out on purpose, load the model with transformers and pass that."
        )


def _needed(keys: Iterable[str], config: Config) -> list[str]:
    """Those of the unused `keys` that may have had a part in the saved model's predictions."""
    idle, text, settings = list(_IDLE), config.get_text_config(decoder=True), quantisation(config)
    # Blocks that draft further tokens are saved after the last.
    for draft in range(getattr(text, "num_nextn_predict_layers", None) or 0):
        idle.append(rf"\.layers\.{text.num_hidden_layers + draft}\.")
    if settings:
        idle.append(_IDLE_IF_QUANTISED)
    if settings.get("quant_method") == "gptq":  # AutoGPTQ gave every projection a bias, of zeros.
        idle.append(r"_proj\.bias$")
    return sorted(key for key in keys if not re.search("|".join(idle), key))

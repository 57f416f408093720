"""Choosing a model's device and dtype."""

import torch

from caseback.errors import CasebackError
from caseback.network import memory
from caseback.network.architectures import from_config
from caseback.network.explaining import explained
from caseback.network.names import dtype_name, known_dtype
from caseback.network.quantised import bits_per_weight, quantisation, quantised_count
from caseback.network.types import Config

FOR_WEIGHTS = 0.9  # the share of the free memory that weights may take


def best_device() -> str:
    """The accelerator, if there is one. Apple's is used only when asked for, since it has not been tried."""
    return "cpu" if (kind := _accelerator()) in (None, "mps") else str(kind)


def _accelerator() -> str | None:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return accelerator.type if accelerator else None


def checked_device(device: str | int | torch.device | None) -> str:
    """The name of a device that works, or "auto" for all the cards. None gives the best one."""
    if device is None:
        return best_device()
    if device == "auto":  # accelerate would choose Apple's GPU.
        return "cpu" if _accelerator() == "mps" else "auto"
    with explained(f"Cannot use the device {str(device)!r}", f"Use {best_device()!r}."):
        torch.zeros(1, device=device).item()
    return str(torch.device(device))


def named_dtype(dtype: str | torch.dtype) -> torch.dtype:
    """A dtype that models may run in, given by its name or as itself."""
    return getattr(torch, known_dtype(dtype))


def fitting_dtype(config: Config, wanted: str | torch.dtype | None, device: str, trust: bool) -> torch.dtype:
    """`wanted`; or by default float32 if the weights fit, whatever the checkpoint says, and else bfloat16."""
    candidates = [torch.float32, torch.bfloat16] if wanted is None else [named_dtype(wanted)]
    free = memory.free_bytes(device)
    for dtype in candidates:
        if (needed := weight_bytes(config, dtype, trust)) < FOR_WEIGHTS * free:
            return dtype
    settings, form = quantisation(config), f"in {dtype_name(dtype)}"
    if settings:
        form = "as quantised" if bits_per_weight(settings) else f"{form} (they cannot stay quantised here)"
    remedy = f"In bfloat16, {FOR_WEIGHTS * free / 2e9:.1f} billion parameters would fit."
    if device.startswith("cuda") and torch.cuda.device_count() > 1:
        remedy += (
            f" The {torch.cuda.device_count()} cards together have {memory.free_bytes('auto') / 1e9:.1f} GB "
            "free: to spread the model over them, pass --device auto (device='auto' in Python)."
        )
    raise CasebackError(
        f"The weights need {needed / 1e9:.1f} GB {form}, and {device} has {free / 1e9:.1f} GB free. {remedy}"
    )


def weight_bytes(config: Config, dtype: torch.dtype, trust: bool) -> float:
    """The bytes of the weights in memory: packed where `config` quantises them, and otherwise in `dtype`."""
    with torch.device("meta"):
        model = from_config(config, torch.float32, trust)
    if (bits := bits_per_weight(quantisation(config))) is None:
        return model.num_parameters() * dtype.itemsize
    packed = quantised_count(model)
    return packed * bits / 8 + (model.num_parameters() - packed) * dtype.itemsize

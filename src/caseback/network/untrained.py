"""Untrained models. A seed means the same on any device, and the host never holds a card's model whole."""

from collections.abc import Callable, Iterator
from itertools import repeat
from typing import Any

import torch
from accelerate import dispatch_model, infer_auto_device_map
from accelerate.utils import find_device, get_balanced_memory
from torch import Tensor, nn
from torch.nn.modules.module import register_module_parameter_registration_hook
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from caseback.errors import CasebackError
from caseback.network import loading, memory
from caseback.network.architectures import from_config
from caseback.network.names import dtype_name
from caseback.network.quantised import unquantised
from caseback.network.types import CausalLM, Config


def untrained(config: Config, seed: int, dtype: torch.dtype, device: str, trust: bool) -> CausalLM:
    """Fresh weights for `config`, drawn from `seed`."""

    def build(default: str = "cpu") -> CausalLM:
        with torch.random.fork_rng(devices=[]), torch.device(default):
            torch.default_generator.manual_seed(seed)
            return from_config(config, dtype, trust).eval()

    needed, free = loading.weight_bytes(unquantised(config), dtype, trust), memory.free_bytes(device)
    if needed > free:
        raise CasebackError(
            f"Untrained weights, which are not quantised, need {needed / 1e9:.1f} GB in "
            f"{dtype_name(dtype)}, and {device} has {free / 1e9:.1f} GB free. Free some memory."
        )
    if device == "cpu" or (device == "auto" and not torch.cuda.device_count()):
        return build()
    if device != "auto":
        return _built_on(repeat(device), build).to(device)
    made: list[nn.Module] = []  # the holder of each weight, in the order in which they are made
    with register_module_parameter_registration_hook(lambda holder, *_: made.append(holder)):
        empty = build("meta")
    places = _spread(empty)
    names = {part: f"{name}." for name, part in empty.named_modules()}
    cards = {
        part: card
        for start, card in places.items()
        for part, name in names.items()
        if not start or name.startswith(f"{start}.")
    }
    return dispatch_model(_built_on((cards.get(holder, "cpu") for holder in made), build), places)


def _spread(model: CausalLM) -> dict[str, int | str]:
    """As `device_map="auto"` does: whole blocks, shared evenly among the cards."""
    torch.cuda.empty_cache()  # accelerate counts torch's cached blocks as used, and would offload to the CPU.
    blocks = list(model._no_split_modules or ())
    shares = get_balanced_memory(model, no_split_module_classes=blocks)
    return infer_auto_device_map(model, shares, no_split_module_classes=blocks)


def _built_on(devices: Iterator[int | str], build: Callable[[], CausalLM]) -> CausalLM:
    """What `build` makes, with each weight sent to the next of `devices` as soon as it is made."""

    def send(_: nn.Module, name: str, weight: nn.Parameter) -> nn.Parameter:
        device = next(devices)
        # One that is elsewhere already is being tied to another.
        return nn.Parameter(weight.detach().to(device), weight.requires_grad) if weight.is_cpu else weight

    hook: Any = send  # torch's annotation leaves out that a hook may return a weight.
    with register_module_parameter_registration_hook(hook), _DrawnOnHost():
        return build()


class _DrawnOnHost(TorchDispatchMode):
    """Each device has a generator of its own, so every random draw is made by the CPU's, and then sent."""

    def __torch_dispatch__(
        self, function: Any, types: tuple, args: tuple = (), kwargs: dict | None = None
    ) -> object:
        kwargs = kwargs or {}
        device = kwargs.get("device") or find_device(args) or torch.device("cpu")
        if torch.Tag.nondeterministic_seeded not in function.tags or device.type in ("cpu", "meta"):
            return function(*args, **kwargs)
        on_host = kwargs | {"device": torch.device("cpu")} if "device" in kwargs else kwargs
        drawn = function(*tree_map_only(Tensor, Tensor.cpu, args), **on_host)
        return args[0].copy_(drawn) if function._schema.is_mutable else drawn.to(device)

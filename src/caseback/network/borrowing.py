"""Changing a caller's model, and torch's own switches, for the length of one call.

Each change is logged before it is made, and a function marked `@restoring` undoes all that was logged while
it ran. `with` blocks would not do: Ctrl-C can land on the way out of one, and leave its change in place.
"""

import gc
import threading
from collections.abc import Callable, MutableMapping
from functools import partial, wraps
from typing import ParamSpec, TypeVar

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from caseback.network.types import CausalLM

Parameters = ParamSpec("Parameters")
Returned = TypeVar("Returned")


class _Log(threading.local):
    def __init__(self) -> None:
        self.undos: list[Callable[[], object]] = []  # Each may safely be called twice.


_log = _Log()
# One lock for all models, since wrappers share modules and configs, and some of torch's switches are global.
_turn = threading.RLock()


def restoring(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """Undo, when `function` ends in any way, each change that it made through this module."""

    @wraps(function)
    def restored(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned:
        mark = len(_log.undos)
        try:
            try:
                return function(*args, **kwargs)
            finally:
                _undo_to(mark)
        except BaseException:
            _undo_to(mark)  # The interruption may have come during the undoing itself.
            raise

    return restored


def borrowing(function: Callable[Parameters, Returned]) -> Callable[Parameters, Returned]:
    """As `restoring`, and one thread at a time. Every function that touches a model is marked so."""
    restored = restoring(function)

    @wraps(function)
    def borrowed(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Returned:
        with _turn:
            return restored(*args, **kwargs)

    return borrowed


def _undo_to(mark: int) -> None:
    while len(_log.undos) > mark:
        _log.undos[-1]()
        _log.undos.pop()


def put(slots: MutableMapping, key: str, value: object) -> None:
    """Set `slots[key]`, for now."""
    _log.undos.append(
        partial(slots.__setitem__, key, slots[key]) if key in slots else partial(slots.pop, key, None)
    )
    slots[key] = value


def stand_in(module: nn.Module, forward: Callable) -> None:
    """Run another function in place of `module`. accelerate keeps its own wrapper in the same slot."""
    put(vars(module), "forward", forward)


def before(module: nn.Module, hook: Callable, first: bool = False) -> None:
    """Call `hook(module, args, kwargs)` on the way into `module`: after its other hooks, or `first`."""
    _log.undos.append(
        partial(_remove, hook, module._forward_pre_hooks, module._forward_pre_hooks_with_kwargs)
    )
    module.register_forward_pre_hook(hook, with_kwargs=True, prepend=first)


def after(module: nn.Module, hook: Callable) -> None:
    """Call `hook(module, args, output)` on the way out of `module`, after any hooks of the caller's."""
    _log.undos.append(partial(_remove, hook, module._forward_hooks, {}))
    module.register_forward_hook(hook)


def _remove(hook: Callable, hooks: dict, flags: dict) -> None:
    for key in [key for key, held in hooks.items() if held is hook]:
        flags.pop(key, None)
        del hooks[key]


def evaluate(model: CausalLM, attention: str | None = None) -> None:
    """No dropout, gradients, autocast or compiled code and, if named, another attention function."""
    compiled = False
    for module in model.modules():
        if module.training:
            put(vars(module), "training", False)
        compiled = compiled or "forward" in vars(module) or module._compiled_call_impl is not None
    if compiled:  # Compiled code passes over hooks that were added after it was first called.
        _log.undos.append(partial(torch.compiler.set_stance("force_eager").__exit__, None, None, None))
    if attention:
        config = model.config.get_text_config(decoder=True)
        _log.undos.append(partial(setattr, config, "_attn_implementation", config._attn_implementation))
        config._attn_implementation = attention
    _log.undos.append(partial(torch.set_grad_enabled, torch.is_grad_enabled()))
    torch.set_grad_enabled(False)
    device = model.device.type
    if torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device):
        _log.undos.append(partial(torch.set_autocast_enabled, device, True))
        torch.set_autocast_enabled(device, False)


def leave_inference_mode() -> None:
    """Make ordinary tensors, for now. Those made in a caller's `inference_mode` can never have gradients."""
    if torch.is_inference_mode_enabled():
        mode = torch.inference_mode(False)
        mode.__enter__()
        _log.undos.append(partial(_return_to_inference, mode))


def _return_to_inference(mode: torch.inference_mode) -> None:
    if not torch.is_inference_mode_enabled():
        mode.__exit__(None, None, None)


def differentiate(model: nn.Module) -> None:
    """Record gradients, for now. The weights are left out of the record, so none reaches their `.grad`."""
    for weight in model.parameters():
        if weight.requires_grad:
            _log.undos.append(weight.requires_grad_)
            weight.requires_grad_(False)
    _log.undos.append(partial(torch.set_grad_enabled, torch.is_grad_enabled()))
    torch.set_grad_enabled(True)


def enter(mode: TorchFunctionMode) -> None:
    """Send torch's functions through `mode`, for now."""
    _log.undos.append(partial(_leave, mode))
    mode.__enter__()


def _leave(mode: TorchFunctionMode) -> None:
    while mode in torch.overrides._get_current_function_mode_stack():
        mode.__exit__(None, None, None)


def pause_collector() -> None:
    """A batch's many small objects set off full collections, each of which walks all of transformers."""
    if gc.isenabled():
        _log.undos.append(gc.enable)
        gc.disable()

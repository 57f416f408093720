"""A forward pass whose backward pass sees an affine model, so that the output divides exactly into shares.

Every value is the model's own. Only the gradient differs: attention weights, each norm's scale and each
activation's gate are held fixed, and a product of two values gives half to each. The rule is applied to
torch's functions, so it knows no family. One that it does not know is found out by the self-check.
"""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from caseback.network import borrowing

# Weights of attention and of routers, scales of norms, gates and decays.
_HELD = {"softmax", "rsqrt", "sqrt", "sigmoid", "softplus", "exp"}
# Each gives z·g(z), and g is held.
_GATED = {"silu", "gelu", "relu", "tanh", "clamp", "rms_norm", "normalize"}
_PRODUCTS = {"mul", "matmul", "bmm", "einsum"}
# By function, how many of its first arguments are held.
_HELD_ARGUMENTS = {"scaled_dot_product_attention": 2, "linalg_solve_triangular": 1}
_BIAS_ARGUMENT = {"linear": 2, "addmm": 0, "conv1d": 2}
_SELECTIONS = {"getitem", "detach", "to", "float", "unsqueeze"}  # What these give of a bias is still one.
_activations: WeakKeyDictionary[nn.Module, bool] = WeakKeyDictionary()


def hold(model: nn.Module, knob: Tensor) -> None:
    """Apply the rule, for now. `knob` is a zero that scales every bias, so its gradient is their share."""
    for module in model.modules():
        if _is_activation(module, knob.device):
            borrowing.stand_in(module, partial(_gated, module.forward))
    borrowing.enter(_Holding(knob))


class _Holding(TorchFunctionMode):
    def __init__(self, knob: Tensor) -> None:
        super().__init__()
        self.knob, self.selected = knob, WeakIdKeyDictionary()

    def __torch_function__(
        self, function: Callable, types: tuple, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        name, kwargs = getattr(function, "__name__", "").strip("_"), kwargs or {}
        if not (varying := sum(map(_varies, args))):
            result = function(*args, **kwargs)
            if name in _SELECTIONS and self._is_weight(args[0]):
                self.selected[result] = True
            return result
        if name in _HELD or (name == "pow" and isinstance(args[1], Real) and args[1] < 0):
            return function(*map(_held, args), **kwargs)
        if name in _GATED:
            return _gated(function, *args, **kwargs)
        if count := _HELD_ARGUMENTS.get(name):
            return function(*map(_held, args[:count]), *args[count:], **kwargs)
        if name in ("div", "truediv"):
            return function(args[0], _held(args[1]), **kwargs)
        if name == "layer_norm":
            return self._layer_norm(*args, **kwargs)
        if name in _BIAS_ARGUMENT and len(args) > (place := _BIAS_ARGUMENT[name]):
            args = (*args[:place], self._counted(args[place]), *args[place + 1 :])
        elif name in _BIAS_ARGUMENT and "bias" in kwargs:
            kwargs = kwargs | {"bias": self._counted(kwargs["bias"])}
        elif name in ("add", "iadd", "radd"):
            args = tuple(map(self._counted, args))
        result = function(*args, **kwargs)
        if name in _PRODUCTS and varying > 1:
            result.register_hook(lambda gradient: gradient / varying)
        return result

    def _is_weight(self, value: object) -> bool:
        return isinstance(value, nn.Parameter) or (isinstance(value, Tensor) and value in self.selected)

    def _counted(self, term: Any) -> Any:
        """A term of a sum, under the knob if it is a bias. A held value is none, so it spoils the check."""
        if isinstance(term, Real):
            return term * (1 + self.knob)
        return term + term * self.knob.to(term.device) if self._is_weight(term) else term

    def _layer_norm(
        self, states: Tensor, shape: tuple, weight: Any = None, bias: Any = None, eps: float = 1e-5
    ) -> Tensor:
        axes = tuple(range(-len(shape), 0))
        centred = states.float() - states.float().mean(axes, keepdim=True)
        affine = centred * (centred.detach().square().mean(axes, keepdim=True) + eps).rsqrt()
        affine = affine if weight is None else affine * weight
        affine = affine if bias is None else affine + self._counted(bias)
        return _with_gradient_of(affine, nn.functional.layer_norm(states.detach(), shape, weight, bias, eps))


def _varies(value: object) -> bool:
    return isinstance(value, Tensor) and value.requires_grad


def _held(value: Any) -> Any:
    return value.detach() if _varies(value) else value


def _gated(function: Callable, inputs: Tensor, *args: object, **kwargs: object) -> Tensor:
    values = function(inputs.detach().clone(), *args, **kwargs)  # It may work in place.
    gate = (values.float() / inputs.detach()).nan_to_num(0, 0, 0)
    return _with_gradient_of(inputs * gate, values)


def _with_gradient_of(affine: Tensor, values: Tensor) -> Tensor:
    """`values`, to the last bit."""
    return values + (affine - affine.detach()).to(values.dtype)


def _is_activation(module: nn.Module, device: torch.device) -> bool:
    """Whether a module bends each number by itself, and keeps 0. Some spell that out in many steps."""
    if module not in _activations:
        is_bare = not any(True for _ in (*module.children(), *module.parameters(), *module.buffers()))
        _activations[module] = is_bare and _bends(module.forward, device)
    return _activations[module]


def _bends(function: Callable, device: torch.device) -> bool:
    points = torch.tensor([[[0, 1, 2, -1.0]]], device=device)
    try:
        whole, part = function(points.clone()), function(points[..., :2].clone())
        is_pointwise = whole.shape == points.shape and torch.allclose(whole[..., :2], part)
        return is_pointwise and bool(whole[0, 0, 0] == 0) and not torch.equal(whole, points)
    except Exception:  # Any other module may refuse these numbers in any way.
        return False

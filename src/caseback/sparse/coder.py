"""The arithmetic of a dictionary, apart from any model. All of it is in float32."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

Function = Callable[[Tensor], Tensor]
_NORM_EPSILON = 1e-5  # SAELens' own


class Normalised(NamedTuple):
    """`values` [token, width], and the `scale` and `shift` [token, 1] that take a reconstruction back."""

    values: Tensor
    scale: Tensor
    shift: Tensor


def as_given(inputs: Tensor) -> Normalised:
    """No normalisation."""
    return Normalised(inputs, inputs.new_ones(len(inputs), 1), inputs.new_zeros(len(inputs), 1))


def constant_norm(inputs: Tensor) -> Normalised:
    """Each token at a length of √width."""
    scale = inputs.norm(dim=-1, keepdim=True) / inputs.shape[-1] ** 0.5
    scale = scale.masked_fill(scale == 0, 1)
    return Normalised(inputs / scale, scale, torch.zeros_like(scale))


def layer_norm(inputs: Tensor) -> Normalised:
    """Each token with a mean of 0 and a standard deviation of 1."""
    shift, scale = inputs.mean(-1, keepdim=True), inputs.std(-1, keepdim=True)
    return Normalised((inputs - shift) / (scale + _NORM_EPSILON), scale, shift)


@dataclass(frozen=True, eq=False)
class Coder:
    """A reconstruction is (activations @ `decoder` + `bias`) · scale + shift + inputs @ `skip`ᵀ.

    `encoder` maps the inputs [token, `width`] to activations [token, feature]. The scale and the shift are
    those of `normalise`, which the encoder applies for itself.
    """

    encoder: Function
    decoder: Tensor  # [feature, output]
    bias: Tensor  # [output]
    width: int
    skip: Tensor | None = None  # [output, width]
    normalise: Callable[[Tensor], Normalised] = as_given

    def decode(self, activations: Tensor, inputs: Tensor) -> Tensor:
        """[token, output], from the `activations` of these `inputs`."""
        _, scale, shift = self.normalise(inputs)
        decoded = (activations @ self.decoder + self.bias) * scale + shift
        return decoded if self.skip is None else decoded + inputs @ self.skip.T

    def with_gain(self, gain: float) -> "Coder":
        """For an autoencoder that was trained on inputs `gain` times as large as those it will be given."""
        encoder = partial(_amplified, self.encoder, gain)
        return replace(self, encoder=encoder, decoder=self.decoder / gain, bias=self.bias / gain)


def _amplified(encoder: Function, gain: float, inputs: Tensor) -> Tensor:
    return encoder(gain * inputs)


@dataclass(frozen=True, eq=False)
class Encoder:
    """activate((normalised inputs − `origin`) @ `weights` + `bias`)"""

    weights: Tensor  # [width, feature]
    bias: Tensor | float
    activate: Function
    origin: Tensor | float = 0.0
    normalise: Callable[[Tensor], Normalised] = as_given

    def __call__(self, inputs: Tensor) -> Tensor:
        return self.activate((self.normalise(inputs).values - self.origin) @ self.weights + self.bias)


def top_k(count: int, scores: Tensor) -> Tensor:
    """The `count` highest of each token's `scores`, where they are positive."""
    values, indices = scores.topk(count, sorted=False)
    return torch.zeros_like(scores).scatter_(-1, indices, values.relu())


def signed_top_k(count: int, scores: Tensor) -> Tensor:
    """The `count` that are furthest from zero, with their signs."""
    indices = scores.abs().topk(count, sorted=False).indices
    return torch.zeros_like(scores).scatter_(-1, indices, scores.gather(-1, indices))


def group_max(count: int, scores: Tensor) -> Tensor:
    """The highest in each of `count` equal groups of neighbours, where it is positive."""
    return top_k(1, scores.unflatten(-1, (count, -1))).flatten(-2)


def jump_relu(thresholds: Tensor, scores: Tensor) -> Tensor:
    """The positive scores that are above their `thresholds` [feature]."""
    return scores.relu() * (scores > thresholds)


def gated(gate_bias: Tensor, gain: Tensor, size_bias: Tensor, scores: Tensor) -> Tensor:
    """One bias decides whether a feature is active, and a gain with another bias how much."""
    return (scores * gain + size_bias).relu() * (scores + gate_bias > 0)

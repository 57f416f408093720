"""Giving each head's query, key and value an input of its own, inside the model's own attention.

Heads that share a key or a value cannot each have their own in one pass. So the attention is called once for
each member of a group, with that member's, and each head's output is taken from its own pass. Only the
arithmetic of attention is repeated; the projections are not.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor, nn

from caseback.network import borrowing, hooks
from caseback.network.network import Network
from caseback.network.wiring import HeadInput, Wiring
from caseback.trials import Site

Projected = list[Tensor]  # for each of a block's `inputs`: [token, head, size]


class Heads:
    """The heads of one block."""

    def __init__(self, network: Network, level: int, wiring: Wiring) -> None:
        self.network, self.level, self.wiring = network, level, wiring
        self.modules = list(dict.fromkeys(head_input.place.module for head_input in wiring.inputs))
        self.passes = max((wiring.heads // head_input.place.units for head_input in wiring.inputs), default=1)

    def project(self, inputs: Tensor) -> Projected:
        """From each receiver's normed input, [letter, head, token, width]."""
        projected, tokens = [], inputs.shape[2]
        for head_input, (weights, bias) in zip(self.wiring.inputs, self._weights(inputs), strict=True):
            grouped = (
                inputs[head_input.letter].to(weights).reshape(head_input.place.units, -1, inputs.shape[3])
            )
            values = grouped @ weights.mT if bias is None else torch.baddbmm(bias, grouped, weights.mT)
            projected.append(values.view(self.wiring.heads, tokens, -1).transpose(0, 1))
        return projected

    def project_alike(self, states: Tensor) -> Projected:
        """From one normed input [row, token, width] for every head."""
        outputs = {module: module(states).flatten(0, 1) for module in self.modules}
        return [
            outputs[head_input.place.module][:, columns.to(outputs[head_input.place.module].device)]
            for head_input, columns in zip(self.wiring.inputs, self._columns, strict=True)
        ]

    def pull_back(self, gradients: Projected) -> Tensor:
        """[letter, head, token, width]: the gradient at each normed input, from those at `project`'s."""
        like, (tokens, heads, _) = gradients[0], gradients[0].shape
        inputs = like.new_empty(3, heads, tokens, self.wiring.inputs[0].projection.inputs)
        parts = zip(self.wiring.inputs, gradients, self._weights(like), strict=True)
        for index, (head_input, gradient, (weights, _)) in enumerate(parts):
            grouped = gradient.transpose(0, 1).reshape(head_input.place.units, -1, head_input.place.size)
            total = inputs[head_input.letter].view(head_input.place.units, -1, inputs.shape[3])
            total.baddbmm_(
                grouped, weights, beta=int(index != head_input.letter)
            )  # A gate adds to its query's.
        return inputs

    def writes(self, outputs: Tensor) -> Tensor:
        """[head, token, width]: what each head's part of `outputs` [token, head × size] adds, bias apart."""
        assert self.wiring.output is not None
        matrix, _ = self.wiring.output.parts(outputs.to(self.network.dtype))
        by_head = outputs.to(matrix).unflatten(1, (self.wiring.heads, -1)).transpose(0, 1)
        scale = self.network.place(Site("attention", self.level)).scale
        return ((by_head * scale) @ matrix.T.unflatten(0, (self.wiring.heads, -1))).to(outputs)

    def attend_by(self, projected: Callable[[Tensor], Projected]) -> None:
        """For now, have the heads attend by what `projected` makes of the attention's normed input."""
        attention = self.wiring.attention.module
        borrowing.stand_in(
            attention, partial(borrowing.restoring(self._attend), attention.forward, projected)
        )

    def _attend(self, forward: Callable, projected: Callable, *args: object, **kwargs: object) -> object:
        states = hooks.main_input(args, kwargs)
        joined = torch.cat([values.flatten(1) for values in projected(states)], dim=1)
        joined = joined.unflatten(0, states.shape[:2])
        outputs: list[Tensor] = []

        def output_of(module: nn.Module, _: Tensor) -> Tensor:
            return joined.index_select(2, self._layout[module][len(outputs)].to(joined.device))

        def collect(_: nn.Module, args: tuple, kwargs: dict) -> hooks.Arguments:
            by_member = (self.wiring.heads // self.passes, self.passes, -1)
            outputs.append(args[0].unflatten(-1, by_member)[..., len(outputs), :])
            if len(outputs) < self.passes:
                raise _PassEnded
            return hooks.with_main_input(args, kwargs, torch.stack(outputs, dim=-2).flatten(-3))

        for module in self.modules:
            borrowing.stand_in(module, partial(output_of, module))
        if self.passes > 1:
            borrowing.before(self.network.place(Site("head", self.level)).module, collect, first=True)
        for _ in range(self.passes - 1):
            with suppress(_PassEnded):
                forward(*args, **kwargs)
        return forward(*args, **kwargs)

    @cached_property
    def _columns(self) -> list[Tensor]:
        """For each of the inputs: [head, size], the columns of its projection that each head reads."""
        places = [head_input.place for head_input in self.wiring.inputs]
        units = [np.reshape(place.columns or (), (place.units, -1)) for place in places]
        return [
            torch.from_numpy(columns.repeat(self.wiring.heads // len(columns), axis=0)) for columns in units
        ]

    @cached_property
    def _layout(self) -> dict[nn.Module, Tensor]:
        """For each projection, [pass, column]: where that column is among the heads' values side by side."""
        widths = {head_input.place.module: head_input.projection.outputs for head_input in self.wiring.inputs}
        layout = {module: np.zeros((self.passes, width), dtype=np.int64) for module, width in widths.items()}
        first = 0
        for head_input, columns in zip(self.wiring.inputs, self._columns, strict=True):
            places = first + np.arange(columns.numel()).reshape(columns.shape)
            first += columns.numel()
            for member, row in enumerate(layout[head_input.place.module]):
                row[columns[member :: self.passes].numpy()] = places[member :: self.passes]
        return {module: torch.from_numpy(table) for module, table in layout.items()}

    def _weights(self, like: Tensor) -> list[tuple[Tensor, Tensor | None]]:
        """For each of the inputs: its weights [unit, size, width], and its bias [unit, 1, size]."""
        projections = {head_input.place.module: head_input.projection for head_input in self.wiring.inputs}
        parts = {module: projection.parts(like) for module, projection in projections.items()}
        weights = []
        for head_input in self.wiring.inputs:
            matrix, bias = parts[head_input.place.module]
            weights.append(
                (
                    _by_unit(matrix, head_input),
                    None if bias is None else _by_unit(bias[:, None], head_input).mT,
                )
            )
        return weights


def _by_unit(matrix: Tensor, head_input: HeadInput) -> Tensor:
    """[unit, size, width]: the rows of `matrix` that are each unit's. Evenly spaced ones need no copy."""
    place = head_input.place
    rows = np.reshape(place.columns or (), (place.units, place.size))
    first, stride = int(rows[0, 0]), int(rows[1, 0] - rows[0, 0]) if place.units > 1 else place.size
    if np.array_equal(rows, first + stride * np.arange(place.units)[:, None] + np.arange(place.size)):
        return matrix[first:].unfold(0, place.size, stride)[: place.units].mT
    return matrix[torch.from_numpy(rows).to(matrix.device)]


class _PassEnded(Exception):
    """Ends a pass of the attention before its output projection."""

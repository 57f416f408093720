"""Which outputs of an attention's projections feed which head, whether they are fused, grouped or apart.

The projections' outputs are swapped for noise, so that neither a zero weight nor a saturated softmax can hide
a connection. A column then feeds a head if the head's result has a gradient there.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from caseback.network import borrowing, hooks
from caseback.network.structure import find_heads, find_pattern
from caseback.network.tracing import Place, Trace, pattern_in

NOISE = 0.3  # small enough that no softmax saturates
_Columns = set[tuple[nn.Module, int]]


class Projections(NamedTuple):
    """The columns that a block's heads read. Keys and values have one unit for each group of heads."""

    query: Place
    key: Place
    value: Place


_found: WeakKeyDictionary[Trace, Projections | None] = WeakKeyDictionary()


def find(trace: Trace) -> Projections | None:
    """The projections of one block, or None if its columns do not divide by head."""
    if trace not in _found:
        _found[trace] = _find(trace)
    return _found[trace]


def find_part(part: str, trace: Trace) -> Place | None:
    """The "query", "key" or "value" of one block, before any rotary embedding."""
    return getattr(find(trace), part, None)


@borrowing.borrowing
def _find(trace: Trace) -> Projections | None:
    attention, heads = find_pattern(trace), find_heads(trace)
    if attention is None or heads is None:
        return None
    tokens, rng = len(trace.before), torch.Generator().manual_seed(0)
    leaves: dict[nn.Module, Tensor] = {}
    outputs: list[Tensor] = []

    def noise(like: Tensor) -> Tensor:
        return (NOISE * torch.randn(like.shape, generator=rng)).to(like)

    def swap(module: nn.Module, _: tuple, output: Any) -> object:
        is_float = isinstance(output, Tensor) and output.is_floating_point()
        if outputs or not is_float or output.shape[:-1] != (1, tokens):
            return output
        leaves[module] = noise(output).requires_grad_()
        return leaves[module].clone()

    def reached(result: Tensor) -> tuple[_Columns, _Columns]:
        """The columns on which `result` depends at the first position, and at the later ones."""
        total = (result * noise(result)).sum()
        gradients = torch.autograd.grad(
            total, list(leaves.values()), retain_graph=True, materialize_grads=True
        )
        first: _Columns = set()
        later: _Columns = set()
        for module, (gradient,) in zip(leaves, gradients, strict=True):
            first |= {(module, column) for column in gradient[0].nonzero()[:, 0].tolist()}
            later |= {(module, column) for column in gradient[1:].any(0).nonzero()[:, 0].tolist()}
        return first, later

    borrowing.differentiate(attention.module)
    for child in attention.module.children():
        if next(child.parameters(), None) is not None:
            borrowing.after(child, swap)
    borrowing.before(heads.module, partial(_keep_input, outputs))
    args, kwargs = next(call.arguments for call in trace.calls if call.module is attention.module)
    pattern = pattern_in(attention.module(*args, **kwargs), tokens)
    if pattern is None or not pattern.requires_grad:
        return None

    # Later positions see only the key and the value of the first.
    queries, keys, values, gates = [], [], [], []
    for head, output in enumerate(outputs[0].reshape(tokens, heads.units, -1).unbind(1)):
        key, query_or_key = reached(pattern[0, head, 1:])
        key_or_value, everything = reached(output[1:])
        queries.append(query_or_key - key)
        keys.append(key)
        values.append(key_or_value - key)
        gates.append(everything - query_or_key - key_or_value)
    query_place, key_place, value_place = _place(queries), _place(keys), _place(values)
    if not (query_place and key_place and value_place):
        return None
    if query_place.units != heads.units or key_place.units != value_place.units:
        return None
    return Projections(replace(query_place, gate=_place(gates)), key_place, value_place)


def _keep_input(kept: list[Tensor], _: nn.Module, args: tuple, kwargs: dict) -> None:
    kept.append(hooks.main_input(args, kwargs))


def _place(by_head: list[_Columns]) -> Place | None:
    """One unit for each run of heads that read the same columns, if all are disjoint and of one module."""
    modules = {module for columns in by_head for module, _ in columns}
    reads = [tuple(sorted(column for _, column in columns)) for columns in by_head]
    units = list(dict.fromkeys(reads))
    columns = tuple(column for unit in units for column in unit)
    are_runs = reads == [unit for unit in units for _ in range(len(reads) // len(units))]
    are_in_order = list(columns) == sorted(set(columns))
    if len(modules) != 1 or not are_runs or not are_in_order or len(set(map(len, units))) > 1:
        return None
    return Place(modules.pop(), len(units[0]), len(units), columns=columns)

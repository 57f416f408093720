"""The weights of two versions of a model, layer beside layer, and the parts to which they belong."""

import copy
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from caseback.network import borrowing, hooks, tracing, writes
from caseback.network.kinship import wrapped_by
from caseback.network.network import Network
from caseback.trials import Site

EMBEDDING, FINAL_NORM, UNEMBEDDING = ENDS = ("embedding", "final norm", "unembedding")
BLOCK = "block"
# One of the `ENDS`, or a site. Beside the usual kinds, Site("block", 3) is the whole of that block.
Part = Site | str


class Layer(NamedTuple):
    """One module with weights of its own, in each model. An adapter's layer includes all it wraps."""

    base: nn.Module
    tuned: nn.Module

    @property
    def is_plain(self) -> bool:
        """Whether each side's own tensors can take the place of the other's."""
        is_wrapped = any(wrapped_by(side) is not None for side in self)
        are_floats = all(w.is_floating_point() and w.itemsize > 1 for s in self for w in s.parameters(False))
        return not is_wrapped and are_floats and tensors(self.base).keys() == tensors(self.tuned).keys()


def name_of(part: Part) -> str:
    """As in "final norm", "MLP 3" or "head 3.2"."""
    if isinstance(part, str):
        return part
    return f"{'MLP' if part.kind == 'mlp' else part.kind} {'.'.join(map(str, (part.level, *part.units)))}"


def tensors(module: nn.Module) -> dict[str, Tensor]:
    """What a checkpoint holds for this module itself, without its children."""
    held = module._parameters | module._buffers
    unsaved = module._non_persistent_buffers_set
    return {name: tensor for name, tensor in held.items() if tensor is not None and name not in unsaved}


class Weights:
    """The layers of each part: the three ends, each block, and each of a block's writes with its norms."""

    def __init__(self, base: Network, tuned: Network) -> None:
        roots = (getattr(one.module, "get_base_model", lambda one=one: one.module)() for one in (base, tuned))
        self.layers = list(_layers(*roots))
        self._tuned = tuned

    @cached_property
    def of(self) -> dict[Part, list[Layer]]:
        """By part, its layers."""
        members = _ends(self._tuned) | _blocks(self._tuned)
        return {part: [one for one in self.layers if one.tuned in held] for part, held in members.items()}

    @property
    def are_identical(self) -> bool:
        """The small layers are looked at first, since one that differs settles it."""
        by_size = sorted(self.layers, key=lambda one: sum(w.numel() for w in tensors(one.tuned).values()))
        return all(_squares(layer)[0] == 0 for layer in by_size)

    @cached_property
    def change(self) -> dict[Part, float]:
        """‖tuned − base‖ / ‖base‖ over each part's weights. It is NaN for quantised ones that differ."""
        squares = {layer: _squares(layer) for layer in self.layers}
        totals = {
            part: [sum(squares[one][side] for one in held) for side in (0, 1)]
            for part, held in self.of.items()
        }
        return {part: math.sqrt(moved / (size or 1)) for part, (moved, size) in totals.items()}


def _layers(base: nn.Module, tuned: nn.Module) -> Iterator[Layer]:
    layer = Layer(base, tuned)
    if any(wrapped_by(side) is not None for side in layer):
        yield layer
        return
    if tensors(base) or tensors(tuned):
        yield layer
    for name, child in tuned.named_children():
        if (counterpart := base._modules.get(name)) is not None:
            yield from _layers(counterpart, child)


@borrowing.borrowing
def _ends(network: Network) -> dict[Part, set[nn.Module]]:
    """What runs before the blocks is the embedding, and what runs after them is the final norm."""
    begun: list[nn.Module] = []
    hooks.set_aside(network.module.modules())
    network.evaluate()
    for module in network.module.modules():
        borrowing.before(module, lambda module, args, kwargs: begun.append(module))
    network.module(input_ids=network.row(network.probe), use_cache=False, **hooks.PLAIN_OUTPUT)
    first, head = begun.index(network.blocks[0]), set(network.unembedding.modules())
    inside = {module for block in network.blocks for module in block.modules()}
    return {EMBEDDING: set(begun[:first]), FINAL_NORM: set(begun[first:]) - inside - head, UNEMBEDDING: head}


def _blocks(network: Network) -> dict[Part, set[nn.Module]]:
    members: dict[Part, set[nn.Module]] = defaultdict(set)
    for level, trace in enumerate(tracing.discover(network.module, network.row(network.probe))):
        members[Site(BLOCK, level)] = set(trace.block.module.modules())
        found = writes.of(trace)
        for kind, place in found.places.items():
            for call in (call for one in (*place.earlier, place) for call in found.branches[one.module]):
                members[Site(kind, level)].update(call.module.modules())
    return members


@torch.no_grad()
def _squares(layer: Layer) -> tuple[float, float]:
    """The sums of squares of the change, and of the base's weights."""
    is_whole = any(wrapped_by(side) is not None for side in layer)
    sides = [list(side.state_dict().values() if is_whole else tensors(side).values()) for side in layer]
    pairs = list(zip(*sides, strict=False))
    if not any(weight.is_meta for side in sides for weight in side):
        if len(sides[0]) == len(sides[1]) and all(a is b or torch.equal(a, b.to(a.device)) for a, b in pairs):
            return 0, sum(map(_squared, sides[0]))
        if layer.is_plain or (is_whole and (pairs := _merged_pairs(layer))):
            moved = sum(_squared(b.to(a.device, torch.float32) - a) for a, b in pairs)
            return moved, sum(_squared(a) for a, _ in pairs)
    return math.nan, 0


def _squared(values: Tensor) -> float:
    rows = torch.atleast_2d(values).float()  # Summed whole in float32, a large matrix would lose digits.
    return float(torch.linalg.vector_norm(rows, dim=-1).cpu().double().square().sum())


def _merged_pairs(layer: Layer) -> list[tuple[Tensor, Tensor]]:
    """The weights that each side would have with its adapter merged in, or none if peft cannot say."""
    if not all(
        weight.is_floating_point() and weight.itemsize > 1 for s in layer for weight in s.parameters()
    ):
        return []
    try:
        base, tuned = (_merged(copy.deepcopy(side).float()).state_dict() for side in layer)
    except NotImplementedError:
        return []
    return [(base[name], tuned[name]) for name in base] if base.keys() == tuned.keys() else []


def _merged(layer: Any) -> nn.Module:
    while (inner := wrapped_by(layer)) is not None:
        if layer.disable_adapters:
            layer = inner
        elif "base_layer" not in layer._modules:  # It holds a whole trained copy, or some trained rows.
            layer = layer.unload_and_optionally_merge_module(True, False, None)
        else:
            if not layer.merged:
                layer.merge()
            layer = inner
    return layer

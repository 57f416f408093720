"""One model runs with some of another's weights, until the borrowing function that asked for it ends.

No tensor is written to. A layer's slots are pointed at the other's tensors, so a tied embedding and
unembedding come apart. Where an adapter or a quantiser has replaced a layer, the other's runs in its place.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from caseback.errors import UnsupportedError
from caseback.network import activated, adapters, borrowing, hooks
from caseback.network.network import Network
from caseback.network.parts import Layer, Part, Weights, tensors
from caseback.trials import Site

_INSTEAD = "Graft activations instead, with weights=False."


@dataclass(frozen=True)
class Loan:
    """From `donor` to `receiver`. The donor is the fine-tune, unless the loan is in `reverse`."""

    weights: Weights
    donor: Network
    receiver: Network
    reverse: bool

    def __post_init__(self) -> None:
        for module in (self.donor.module, self.receiver.module):
            if adapters.takes_the_cache(module) or activated.is_in(module):
                raise UnsupportedError(
                    f"A tuned prefix or an activated LoRA is not a change of a part's weights. {_INSTEAD}"
                )
            if any(weight.is_meta for weight in module.parameters()):
                raise UnsupportedError(f"Weights that are offloaded cannot be moved. {_INSTEAD}")

    def make(self, parts: Sequence[Part]) -> None:
        """For now, give the receiver the donor's weights in these parts."""
        borrowing.evaluate(self.donor.module)
        heads: dict[int, list[int]] = defaultdict(list)
        for part in parts:
            if isinstance(part, Site) and part.kind == "head":
                heads[part.level] += part.units or range(self.receiver.place(part).units)
            else:
                self._lend(self.weights.of[part])
        for level, units in heads.items():
            self._lend_heads(Site("head", level, tuple(set(units))))

    def _lend(self, layers: Iterable[Layer]) -> None:
        for layer in layers:
            own, other = layer[::-1] if self.reverse else layer
            if not layer.is_plain:
                if own is not other:
                    borrowing.stand_in(own, _in_place_of(own, other))
                continue
            for name, tensor in tensors(own).items():
                slots = own._parameters if name in own._parameters else own._buffers
                borrowing.put(slots, name, tensors(other)[name].to(tensor.device, tensor.dtype))

    def _lend_heads(self, site: Site) -> None:
        """These heads write what the donor's attention would have them write, from the same input.

        Heads may share a key and a value, so the attention is run twice, and the other heads keep their own.
        """
        attention = self.receiver.place(Site("pattern", site.level)).module
        projection, columns = self.receiver.place(site).module, self.receiver.columns(site)
        inside, attend = set(attention.modules()), attention.forward
        layers = [layer for layer in self.weights.layers if inside.intersection(layer)]

        def only_these(heads: Tensor) -> Tensor:
            chosen = torch.zeros_like(heads)
            chosen[..., columns] = heads[..., columns]
            return chosen

        @borrowing.restoring
        def donated(*args: object, **kwargs: object) -> Tensor:
            seen: list[Tensor] = []
            self._lend(layers)
            borrowing.after(projection, lambda _, given, output: seen.append(given[0]))
            attend(*args, **kwargs)
            bias = projection.forward(torch.zeros_like(seen[0]))
            return projection.forward(only_these(seen[0])) - bias

        @borrowing.restoring
        def mixed(*args: object, **kwargs: object) -> hooks.Output:
            written, project = donated(*args, **kwargs), projection.forward
            borrowing.stand_in(projection, lambda heads: project(heads - only_these(heads)) + written)
            return attend(*args, **kwargs)

        borrowing.stand_in(attention, mixed)


def _in_place_of(own: nn.Module, other: nn.Module) -> Callable:
    here, there = (next(side.parameters()).device for side in (own, other))
    forward = other.forward

    def moved(values: Tensor, *args: object, **kwargs: object) -> Tensor:
        return forward(values.to(there), *args, **kwargs).to(here)

    return forward if here == there else moved

"""A way into transformers' attention for the fast engine, whose row of tokens is not one sequence.

While `PACKED` is selected, the model hands its blocks a `Visibility` where a mask would go. The engine
swaps that for a function, and the attention modules call it.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations import sdpa_attention

from caseback.network import borrowing
from caseback.network.types import CausalLM

PACKED = "caseback_packed"
LONGEST_TABLE = 2048  # positions. A table grows as their square.


@dataclass(eq=False)
class Visibility:
    """The model's own rule for which positions attend to which: causal, windowed or chunked."""

    rule: Callable[..., Tensor]
    device: torch.device
    hides: bool = True  # whether any position cannot see an earlier one
    _table: np.ndarray | None = None

    def prepare(self, length: int) -> None:
        """Ask the rule now about `length` positions, so that a GPU need not be waited for between blocks."""
        positions = np.arange(length)
        if length <= LONGEST_TABLE:
            self._table = self.shows(positions[:, None], positions)
        # Windows and chunks hide the most from the last position.
        self.hides = not self.shows(positions[-1:], positions).all()

    def shows(self, queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
        """Whether each of the positions `queries` may see each of `keys`. The two broadcast."""
        if self._table is not None:
            return self._table[queries, keys]
        return self.shows_on_device(torch.from_numpy(queries), torch.from_numpy(keys)).cpu().numpy()

    def shows_on_device(self, queries: Tensor, keys: Tensor) -> Tensor:
        """The same, with no wait for the answer."""
        row = head = torch.zeros((), dtype=torch.long, device=self.device)
        return self.rule(row, head, queries.to(self.device), keys.to(self.device))


def kernel(module: nn.Module, eager: bool) -> Callable[..., tuple[Tensor, Any]]:
    """The arithmetic of attention. A family's eager function knows its caps and sinks, and gives weights."""
    return sys.modules[type(module).__module__].eager_attention_forward if eager else _fused


def repeat_shared_keys() -> None:
    """For now, have transformers copy a shared key and value for each head.

    In float32, CUDA has no fused kernel for shared ones, and its plain kernel takes quadratic memory.
    """
    borrowing.put(vars(sdpa_attention), "use_gqa_in_sdpa", lambda *_: False)


def _fused(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    """Under a mask, transformers copies a shared key and value for each head. Only a GPU needs that."""
    if mask is None or not query.is_cpu:
        return sdpa_attention.sdpa_attention_forward(module, query, key, value, mask, **options)
    output = nn.functional.scaled_dot_product_attention(
        query, key, value, mask, scale=options.get("scaling"), enable_gqa=True
    )
    return output.transpose(1, 2), None


def can_share_a_row(model: CausalLM) -> bool:
    """A guess, which needs no weights, that the fast engine will pass its self-check on `model`."""
    config = model.config.get_text_config(decoder=True)
    kinds = getattr(config, "layer_types", None) or ()
    only_attends = set(kinds) <= {"full_attention", "sliding_attention", "chunked_attention"}
    if getattr(config, "num_kv_shared_layers", 0):  # No block below those can be skipped.
        return False
    return only_attends and hasattr(sys.modules[type(model).__module__], "ALL_ATTENTION_FUNCTIONS")


def _visibility(mask_function: Callable[..., Tensor], device: torch.device, **_: object) -> Visibility:
    return Visibility(mask_function, device)


def _attend(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, attention_mask: Callable, **options: object
) -> tuple[Tensor, None]:
    return attention_mask(module, query, key, value, **options), None


AttentionInterface.register(PACKED, _attend)
AttentionMaskInterface.register(PACKED, _visibility)

"""Activated LoRA: an adapter that acts only from its invocation tokens on.

peft finds those in the ids of each whole call, and tells its layers by hooks that it removes only if the call
returns. Here the layers are told the same thing, by hooks that are borrowed like any other.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from caseback.errors import CasebackError
from caseback.network import borrowing, hooks
from caseback.network.types import CausalLM

COST = (
    "This activated LoRA acts from its invocation on, so prompts can share no work, and trials go to the "
    "reference engine. Sweeps take many times as long. Edges do not pass head by head through a projection "
    "that it adapts: they join the whole attention."
)


class _Invokers(NamedTuple):
    rows: list[list[int]]
    prompts: Sequence[Sequence[int]]
    length: int


class Activated(nn.Module):
    """A PeftModel with an activated LoRA. It must be called from within a borrowing function."""

    def __init__(self, adapted: CausalLM) -> None:
        super().__init__()
        self.adapted, self.invokers = adapted, _Invokers([], [], 0)

    def __getattr__(self, name: str) -> Any:
        adapted = super().__getattr__("adapted")
        return adapted if name == "adapted" else getattr(adapted, name)

    def forward(self, input_ids: Tensor, **inputs: object) -> object:
        """What peft gives for `input_ids` [row, token]."""
        tell = partial(_with_offsets, self._offsets(input_ids))
        for layer in filter(_is_activated, self.modules()):
            borrowing.before(layer, tell)
        borrowing.stand_in(self.adapted, self.adapted.get_base_model().forward)
        return self.adapted(input_ids=input_ids, **inputs)

    def _offsets(self, ids: Tensor) -> list[int | None]:
        """For each row, on how many of its last tokens the adapter acts."""
        from peft.tuners.lora.variants import calculate_alora_offsets

        rows = ids.tolist()
        _, prompts, length = self.invokers if rows == self.invokers.rows else (rows, rows, ids.shape[1])
        offsets: list[int | None] = []
        for prompt in prompts:
            (offset,) = calculate_alora_offsets(
                self.peft_config, self.active_adapter, ids.new_tensor([prompt])
            )
            offsets.append(offset and offset + length - len(prompt))
        return offsets


def is_in(module: nn.Module) -> bool:
    """Whether a model, or a part of one, has an activated LoRA."""
    return any(map(_is_activated, module.modules()))


def wrapped(model: CausalLM) -> CausalLM:
    """`model`, in an `Activated` if it needs one."""
    if isinstance(model, Activated) or not is_in(model):
        return model
    if not any(kind.__name__ == "PeftModelForCausalLM" for kind in type(model).__mro__):
        raise CasebackError(
            f"A {type(model).__name__} never switches its activated LoRA on, so the base model would be "
            "measured. Give the adapter the task_type 'CAUSAL_LM', and pass its folder or its PeftModel."
        )
    if is_in(model.get_output_embeddings()):
        raise CasebackError(
            "This activated LoRA adapts the unembedding, so a state's logits would depend on where the state "
            "came from. Use one that leaves the unembedding out of its target_modules."
        )
    return Activated(model)


def invoke_by(
    model: CausalLM, rows: Tensor | list[tuple[int, ...]], prompts: Sequence[Sequence[int]], length: int
) -> None:
    """For now, when `model` is given these `rows`, look for the invocation only in their `prompts`.

    Padding or new tokens bring each prompt to `length` tokens, and its row holds the last of those.
    """
    if isinstance(model, Activated):
        borrowing.put(vars(model), "invokers", _Invokers(torch.as_tensor(rows).tolist(), prompts, length))


def _is_activated(layer: nn.Module) -> bool:
    variants = vars(layer).get("lora_variant", {}).values()
    return any(type(variant).__name__ == "ALoraLinearVariant" for variant in variants)


def _with_offsets(offsets: list[int | None], _: nn.Module, args: tuple, kwargs: dict) -> hooks.Arguments:
    return args, {**kwargs, "alora_offsets": offsets}

"""Finding a model's parts from what they do in one forward pass. Names mislead, so none is used."""

from contextlib import ExitStack
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from caseback.errors import CasebackError
from caseback.network.hooks import evaluating, main_input, main_output


@dataclass(frozen=True)
class Write:
    """`scale` times this module's output is added to the stream."""

    module: nn.Module
    scale: float


@dataclass(frozen=True)
class Heads:
    attention: nn.Module  # returns the pattern
    projection: nn.Module  # takes the heads' outputs side by side
    count: int
    size: int


@dataclass(frozen=True)
class Block:
    module: nn.Module
    extra_outputs: int | None  # None if it returns a bare tensor
    writes: dict[str, Write]  # "attention" and "mlp", or empty where they do not sum to the change
    heads: Heads | None


@dataclass(frozen=True)
class _Call:
    module: nn.Module
    input: Tensor | None  # [token, width], as is the output
    output: Tensor | None
    pattern_heads: int | None
    extra_outputs: int | None


def tolerance(dtype: torch.dtype) -> float:
    """The relative error that rounding alone can explain."""
    return max(1e-4, 8 * torch.finfo(dtype).eps)


def pattern_in(output: Any, tokens: int) -> Tensor | None:
    """The attention weights [head, query, key] among what a module returned."""
    for value in output[1:] if isinstance(output, tuple) else ():
        if isinstance(value, Tensor) and value.ndim == 4 and value.shape[2:] == (tokens, tokens):
            return value[0]
    return None


def discover(model: Any, ids: Tensor) -> list[Block]:
    """The blocks of `model`, with their parts, from a run on `ids` [1, token]."""
    modules = _block_list(model)
    blocks = []
    for *inner, whole in _trace(model, modules, ids):
        if whole.input is None or whole.output is None:
            raise CasebackError(
                f"The blocks of {type(model).__name__} do not pass on one state for each token, so it has no "
                "residual stream to read. Use a model without virtual tokens or parallel streams."
            )
        writes = _find_writes(inner, whole.input, whole.output, tolerance(model.dtype))
        blocks.append(Block(whole.module, whole.extra_outputs, writes, _find_heads(inner)))
    return blocks


def _block_list(model: Any) -> nn.ModuleList:
    lists = [module for module in model.get_decoder().modules() if isinstance(module, nn.ModuleList)]
    if not lists:
        raise CasebackError(f"{type(model).__name__} has no list of blocks. Use a transformer-style model.")
    return max(lists, key=lambda blocks: sum(weight.numel() for weight in blocks.parameters()))


def _trace(model: Any, blocks: nn.ModuleList, ids: Tensor) -> list[list[_Call]]:
    """For each block, its modules' calls in the order that they finish, its own last."""
    tokens = ids.shape[1]
    calls: dict[nn.Module, list[_Call]] = {block: [] for block in blocks}
    inputs: dict[nn.Module, Tensor | None] = {}

    def by_token(value: Any) -> Tensor | None:
        if not (isinstance(value, Tensor) and value.is_floating_point() and value.ndim > 1):
            return None
        if value.shape[:-1].numel() != tokens:
            return None
        # A copy, because some blocks add to their parts' outputs in place.
        return value.reshape(tokens, -1).to("cpu", torch.float64, copy=True)

    def before(module: nn.Module, args: tuple, kwargs: dict) -> None:
        inputs[module] = by_token(main_input(args, kwargs)) if args or "hidden_states" in kwargs else None

    with ExitStack() as hooks, evaluating(model, "eager"):
        for block, log in calls.items():

            def after(module: nn.Module, _: tuple, output: Any, log: list[_Call] = log) -> None:
                pattern = pattern_in(output, tokens)
                heads = None if pattern is None else len(pattern)
                extra = len(output) - 1 if isinstance(output, tuple | list) else None
                log.append(_Call(module, inputs[module], by_token(main_output(output)), heads, extra))

            for module in block.modules():
                hooks.enter_context(module.register_forward_pre_hook(before, with_kwargs=True))
                hooks.enter_context(module.register_forward_hook(after))
        # Eager attention returns its weights unasked; `output_attentions` would leave hooks in the model.
        model(input_ids=ids, use_cache=False)
    return [log for log in calls.values() if log]


def _find_writes(calls: list[_Call], before: Tensor, after: Tensor, allowed: float) -> dict[str, Write]:
    """The two modules for which output = input + a·first + b·second."""
    outputs = {c.module: c.output for c in calls if c.output is not None and c.output.shape == after.shape}
    modules = list(outputs)
    if len(modules) < 2:
        return {}
    # Each token counts alike, since the first one's norm can be hundreds of times the others'.
    norms = after.norm(dim=-1, keepdim=True).clamp_min(1e-30)
    columns = torch.stack([(value / norms).flatten() for value in (*outputs.values(), after - before)])
    gram = (columns @ columns.T).numpy() / len(after)
    if not np.isfinite(gram).all():
        return {}
    fits = []
    for pair in combinations(range(len(modules)), 2):
        scales = np.linalg.lstsq(gram[np.ix_(pair, pair)], gram[pair, -1])[0]
        error = np.sqrt(max(gram[-1, -1] - scales @ gram[pair, -1], 0))
        # Wrappers return what their last child did; the outermost is the one that the block adds.
        fits.append((round(error, 6), -sum(pair), pair, scales))
    error, _, pair, scales = min(fits, key=lambda fit: fit[:2])
    if error > allowed:
        return {}
    return {
        kind: Write(modules[index], 1.0 if abs(scale - 1) < allowed or scale == 0 else float(scale))
        for kind, index, scale in zip(("attention", "mlp"), pair, scales, strict=True)
    }


def _find_heads(calls: list[_Call]) -> Heads | None:
    attention = next((call for call in calls if call.pattern_heads and call.output is not None), None)
    if attention is None or attention.pattern_heads is None:
        return None
    count, children = attention.pattern_heads, set(attention.module.children())
    for call in reversed(calls):
        is_projection = call.module in children and any(w.ndim == 2 for w in call.module.parameters())
        if is_projection and call.input is not None and call.input.shape[1] % count == 0:
            return Heads(attention.module, call.module, count, call.input.shape[1] // count)
    return None

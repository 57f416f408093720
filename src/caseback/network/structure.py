"""Finding a model's parts from what they do in one forward pass. Names mislead, so none is used."""

from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from caseback.errors import CasebackError
from caseback.network import borrowing, hooks


@dataclass(frozen=True)
class Place:
    """Where a site is in one block. Its values are `scale` times the module's: `units` of `size` each."""

    module: nn.Module
    size: int
    units: int = 1
    scale: float = 1.0
    columns: tuple[int, ...] | None = None  # those of the module's values that are the site's, if not all
    gate: "Place | None" = None  # of a query: what else its head reads at that position


@dataclass(frozen=True)
class Call:
    """What one module took and gave, each [token, width] if it has a row for each token."""

    module: nn.Module
    input: Tensor | None
    output: Tensor | None
    pattern_heads: int | None  # of the attention weights that it also returned
    extra_outputs: int | None  # None if it returns a bare tensor
    arguments: hooks.Arguments


@dataclass(frozen=True, eq=False)
class Trace:
    """One block's run from the states `before` to those `after`, with its modules' calls as they finished."""

    block: Call
    before: Tensor
    after: Tensor
    calls: list[Call]
    tolerance: float

    @cached_property
    def writes(self) -> list[Place]:
        """The two modules for which after = before + a·first + b·second, or none."""
        return _fit_writes(self)


def tolerance(dtype: torch.dtype) -> float:
    """The relative error that rounding can explain in one step."""
    return max(1e-4, 8 * torch.finfo(dtype).eps)


def pattern_in(output: Any, tokens: int) -> Tensor | None:
    """The attention weights [row, head, query, key] among what a module returned."""
    for value in output[1:] if isinstance(output, tuple) else ():
        if isinstance(value, Tensor) and value.ndim == 4 and value.shape[2:] == (tokens, tokens):
            return value
    return None


def find_state(trace: Trace) -> Place:
    """The block itself, which takes the stream."""
    return Place(trace.block.module, trace.before.shape[1])


def find_attention_write(trace: Trace) -> Place | None:
    """The first of the two modules whose outputs the block adds to the stream."""
    return trace.writes[0] if trace.writes else None


def find_mlp_write(trace: Trace) -> Place | None:
    """The second of the two modules whose outputs the block adds to the stream."""
    return trace.writes[1] if trace.writes else None


def find_pattern(trace: Trace) -> Place | None:
    """The innermost module that returns attention weights."""
    for call in trace.calls:
        if call.pattern_heads and call.output is not None:
            return Place(call.module, size=1, units=call.pattern_heads)
    return None


def find_heads(trace: Trace) -> Place | None:
    """The attention's last projection, which takes the heads' outputs side by side."""
    if (attention := find_pattern(trace)) is None:
        return None
    children = set(attention.module.children())
    for call in reversed(trace.calls):
        is_projection = call.module in children and any(w.ndim == 2 for w in call.module.parameters())
        if is_projection and call.input is not None and call.input.shape[1] % attention.units == 0:
            return Place(call.module, call.input.shape[1] // attention.units, attention.units)
    return None


def find_neurons(trace: Trace) -> Place | None:
    """The MLP's last projection, which takes its neurons. A mixture of experts has no one set of them."""
    if not trace.writes:
        return None
    modules = [call.module for call in trace.calls]
    first, last = (modules.index(write.module) for write in trace.writes)
    calls = [call for call in trace.calls[first + 1 : last + 1] if has_matrix(call.module)]
    if any(weight.ndim > 2 for call in calls for weight in call.module.parameters()):
        return None
    for index, call in reversed(list(enumerate(calls))):
        if call.input is None or call.output is None or call.output.shape != trace.after.shape:
            continue
        inner, count = set(call.module.modules()), call.input.shape[1]
        feeding = [c.output for c in calls[:index] if c.module not in inner and c.output is not None]
        # A fused gate makes the projection before it twice as wide.
        if any(output.shape[1] in (count, 2 * count) for output in feeding):
            return Place(call.module, size=1, units=count)
    return None


def has_matrix(module: nn.Module) -> bool:
    """Whether a module is a projection or holds one, as a norm or an activation does not."""
    return any(weight.ndim > 1 for weight in module.parameters())


def discover(model: Any, ids: Tensor) -> list[Trace]:
    """A trace of each block of `model`, from a run on `ids` [1, token]."""
    traces = []
    for *inner, block in _calls(model, _block_list(model), ids):
        if block.input is None or block.output is None:
            raise CasebackError(
                f"The blocks of {type(model).__name__} do not pass on one state for each token, so it has no "
                "residual stream to read. Use a model without virtual tokens or parallel streams."
            )
        traces.append(Trace(block, block.input, block.output, inner, tolerance(model.dtype)))
    return traces


def _block_list(model: Any) -> nn.ModuleList:
    lists = [module for module in model.get_decoder().modules() if isinstance(module, nn.ModuleList)]
    if not lists:
        raise CasebackError(f"{type(model).__name__} has no list of blocks. Use a transformer-style model.")
    return max(lists, key=lambda blocks: sum(weight.numel() for weight in blocks.parameters()))


@borrowing.borrowing
def _calls(model: Any, blocks: nn.ModuleList, ids: Tensor) -> list[list[Call]]:
    """For each block, its modules' calls in the order that they finish, its own last."""
    tokens = ids.shape[1]
    calls: dict[nn.Module, list[Call]] = {block: [] for block in blocks}
    inputs: dict[nn.Module, Tensor | None] = {}
    arguments: dict[nn.Module, hooks.Arguments] = {}

    def by_token(value: Any) -> Tensor | None:
        if not (isinstance(value, Tensor) and value.is_floating_point() and value.ndim > 1):
            return None
        if value.shape[:-1].numel() != tokens:
            return None
        # Moved before it is widened, since Apple's GPUs have no float64. It is a copy in any case, because
        # some blocks add to their parts' outputs in place.
        return value.reshape(tokens, -1).cpu().to(torch.float64, copy=True)

    def note_input(module: nn.Module, args: tuple, kwargs: dict) -> None:
        has_input = args or "hidden_states" in kwargs
        inputs[module] = by_token(hooks.main_input(args, kwargs)) if has_input else None
        arguments[module] = args, kwargs

    def note_output(log: list[Call], module: nn.Module, _: tuple, output: Any) -> None:
        pattern = pattern_in(output, tokens)
        heads = None if pattern is None else pattern.shape[1]
        extra = len(output) - 1 if isinstance(output, tuple | list) else None
        states = by_token(hooks.main_output(output))
        log.append(Call(module, inputs[module], states, heads, extra, arguments[module]))

    borrowing.evaluate(model, "eager")
    hooks.set_aside(model.modules())
    for block, log in calls.items():
        for module in block.modules():
            borrowing.before(module, note_input)
            borrowing.after(module, partial(note_output, log))
    # Eager attention returns its weights unasked; `output_attentions` would leave hooks in the model.
    model(input_ids=ids, use_cache=False, **hooks.PLAIN_OUTPUT)
    return [log for log in calls.values() if log]


class _Fit(NamedTuple):
    error: float
    unused: int  # how many of the two give something, and are fitted with a scale of 0
    pair: tuple[int, int]
    scales: np.ndarray


def _fit_writes(trace: Trace) -> list[Place]:
    before, after, allowed = trace.before, trace.after, trace.tolerance
    outputs = {
        c.module: c.output for c in trace.calls if c.output is not None and c.output.shape == after.shape
    }
    modules = list(outputs)
    if len(modules) < 2:
        return []
    # Each token counts alike, since the first one's norm can be hundreds of times the others'.
    norms = after.norm(dim=-1, keepdim=True).clamp_min(1e-30)
    columns = torch.stack([(value / norms).flatten() for value in (*outputs.values(), after - before)])
    gram = (columns @ columns.T).numpy() / len(after)
    if not np.isfinite(gram).all():
        return []
    fits, inner = [], [set(module.modules()) for module in modules]
    for pair in combinations(range(len(modules)), 2):
        if modules[pair[0]] in inner[pair[1]]:
            continue
        scales = np.linalg.lstsq(gram[np.ix_(pair, pair)], gram[pair, -1])[0]
        error = np.sqrt(max(gram[-1, -1] - scales @ gram[pair, -1], 0))
        unused = sum(abs(scale) < 1e-6 and gram[i, i] > 0 for i, scale in zip(pair, scales, strict=True))
        fits.append(_Fit(round(error, 6), unused, pair, scales))
    # Wrappers return what their last child did; the outermost is the one that the block adds.
    best = min(fits, key=lambda fit: (fit.error, fit.unused, -sum(fit.pair)), default=None)
    if best is None or best.error > allowed:
        return []
    factors = [1.0 if abs(scale - 1) < allowed or scale == 0 else float(scale) for scale in best.scales]
    return [
        Place(modules[index], after.shape[1], scale=factor)
        for index, factor in zip(best.pair, factors, strict=True)
    ]

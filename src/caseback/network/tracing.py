"""What each module of each block takes and gives in one forward pass. Every part is found from this."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from caseback.errors import CasebackError
from caseback.network import borrowing, hooks
from caseback.network.types import CausalLM


@dataclass(frozen=True)
class Place:
    """Where a site is in one block. Its values are `scale` times the module's: `units` of `size` each."""

    module: nn.Module
    size: int
    units: int = 1
    scale: float = 1.0
    columns: tuple[int, ...] | None = None  # those of the module's values that are the site's, if not all
    gate: "Place | None" = None  # of a query: what else its head reads at that position
    earlier: "tuple[Place, ...]" = ()  # of a write that several modules make: those before this one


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


def tolerance(dtype: torch.dtype) -> float:
    """The relative error that rounding can explain in one step."""
    return max(1e-4, 8 * torch.finfo(dtype).eps)


def pattern_in(output: object, tokens: int) -> Tensor | None:
    """The attention weights [row, head, query, key] among what a module returned."""
    for value in output[1:] if isinstance(output, tuple) else ():
        if isinstance(value, Tensor) and value.ndim == 4 and value.shape[2:] == (tokens, tokens):
            return value
    return None


def same(first: Tensor | None, second: Tensor | None) -> bool:
    """Whether both are there, and equal to the last bit."""
    return first is not None and second is not None and torch.equal(first, second)


def has_matrix(module: nn.Module) -> bool:
    """Whether a module is a projection or holds one, as a norm or an activation does not."""
    return any(weight.ndim > 1 for weight in module.parameters())


def discover(model: CausalLM, ids: Tensor) -> list[Trace]:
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


def _block_list(model: CausalLM) -> nn.ModuleList:
    lists = [module for module in model.get_decoder().modules() if isinstance(module, nn.ModuleList)]
    if not lists:
        raise CasebackError(f"{type(model).__name__} has no list of blocks. Use a transformer-style model.")
    return max(lists, key=lambda blocks: sum(weight.numel() for weight in blocks.parameters()))


@borrowing.borrowing
def _calls(model: CausalLM, blocks: nn.ModuleList, ids: Tensor) -> list[list[Call]]:
    """For each block, its modules' calls in the order that they finish, its own last."""
    tokens = ids.shape[1]
    calls: dict[nn.Module, list[Call]] = {block: [] for block in blocks}
    inputs: dict[nn.Module, Tensor | None] = {}
    arguments: dict[nn.Module, hooks.Arguments] = {}

    def by_token(value: object) -> Tensor | None:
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

    def note_output(log: list[Call], module: nn.Module, _: tuple, output: hooks.Output) -> None:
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

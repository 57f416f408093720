"""What a hook sees of a module's call, and the hooks that callers have put on a model themselves."""

from collections import OrderedDict
from collections.abc import Iterable, Iterator

from torch import Tensor, nn

from caseback.network import borrowing

Arguments = tuple[tuple, dict]  # of one call: those by position, and those by name
Output = Tensor | tuple | list  # of one call: the states, alone or first
# What a model is asked for, whatever its config says.
PLAIN_OUTPUT = {"return_dict": True, "output_hidden_states": False, "output_attentions": False}
# These libraries' hooks record outputs or prepare weights. None of them looks at a position.
_HARMLESS = ("transformers.", "accelerate.", "torch.nn.utils.")


def main_output(output: Output) -> Tensor:
    """The states among what a module returned."""
    return output[0] if isinstance(output, tuple | list) else output


def with_main_output(output: Output, value: Tensor) -> Output:
    """What a module returned, with `value` for its states."""
    return (value, *output[1:]) if isinstance(output, tuple | list) else value


def main_input(args: tuple, kwargs: dict) -> Tensor:
    """The states among a module's arguments."""
    return args[0] if args else kwargs["hidden_states"]


def with_main_input(args: tuple, kwargs: dict, value: Tensor) -> Arguments:
    """A module's arguments, with `value` for its states."""
    return ((value, *args[1:]), kwargs) if args else (args, {**kwargs, "hidden_states": value})


@borrowing.borrowing
def has_foreign(model: nn.Module) -> bool:
    """Whether a caller's own hook would run in a forward pass. It expects one whole prompt in a row."""
    return any(True for _ in _foreign(model.modules()))


def set_aside(modules: Iterable[nn.Module]) -> None:
    """Leave out callers' hooks on these modules, and their hooks on all modules, for now."""
    for owner, slot in _foreign(modules):
        kept = OrderedDict((key, hook) for key, hook in owner[slot].items() if _is_harmless(hook))
        borrowing.put(owner, slot, kept)


def _foreign(modules: Iterable[nn.Module]) -> Iterator[tuple[dict, str]]:
    """Each of torch's tables of hooks that holds a caller's, as its owner's attributes and its name there."""
    tables = [
        (vars(nn.modules.module), slot) for slot in ("_global_forward_pre_hooks", "_global_forward_hooks")
    ]
    tables += [
        (vars(module), slot) for module in modules for slot in ("_forward_pre_hooks", "_forward_hooks")
    ]
    return ((owner, slot) for owner, slot in tables if not all(map(_is_harmless, owner[slot].values())))


def _is_harmless(hook: object) -> bool:
    return str(getattr(hook, "__module__", "")).startswith(_HARMLESS)

"""Finding a model's parts from what they do in one forward pass. Names mislead, so none is used."""

from caseback.network import writes
from caseback.network.tracing import Place, Trace, has_matrix


def find_state(trace: Trace) -> Place:
    """The block itself, which takes the stream."""
    return Place(trace.block.module, trace.before.shape[1])


def find_write(kind: str, trace: Trace) -> Place | None:
    """The module whose output the block adds to the stream as its write of this kind."""
    return writes.of(trace).places.get(kind)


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
    found = writes.of(trace)
    if "mlp" not in found.places or found.places["mlp"].earlier:
        return None
    calls = [call for call in found.branches[found.places["mlp"].module] if has_matrix(call.module)]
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

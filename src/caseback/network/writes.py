"""What a block adds to the stream, found from the identity: after = carry · (before + its writes).

Most blocks have two writes and a carry of 1. A state-space block has one write, and some blocks have three,
or end by scaling the stream. Each write is named for what it does.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, pairwise, product
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from caseback.network import hooks
from caseback.network.tracing import Call, Place, Trace, has_matrix, same

MOST_WRITES = 3
EXACT = 1e-6  # an error that float32's rounding explains
MARGIN = 1.1  # A further term must cut the error by this much. One that only fits rounding does not.


class Writes(NamedTuple):
    """One block's writes. It has none if no few of its modules' outputs add up to its change."""

    carry: float
    places: dict[str, Place]  # by kind
    branches: dict[nn.Module, list[Call]]  # for each module that writes, the calls that lead to it


class _Fit(NamedTuple):
    error: float
    carry: float
    scales: dict[nn.Module, float]


_found: WeakKeyDictionary[Trace, Writes] = WeakKeyDictionary()


def of(trace: Trace) -> Writes:
    """The writes of the block that `trace` is a run of."""
    if trace not in _found:
        fit = _simplest_fit(trace)
        branches = _branches(trace.calls, list(fit.scales))
        places = {}
        for kind, modules in _by_kind(branches, trace.tolerance).items():
            *earlier, last = (Place(m, trace.after.shape[1], scale=fit.scales[m]) for m in modules)
            places[kind] = replace(last, earlier=tuple(earlier))
        _found[trace] = Writes(fit.carry, places, branches)
    return _found[trace]


def _simplest_fit(trace: Trace) -> _Fit:
    """The fewest outputs that explain the block's change as well as any do."""
    outputs, nothing = _candidates(trace), _Fit(0, 1, {})
    # Each token counts alike, since the first one's norm can be hundreds of times the others'.
    norms = trace.after.norm(dim=-1, keepdim=True).clamp_min(1e-30) * len(trace.after) ** 0.5
    values = (*outputs.values(), trace.before, trace.after - trace.before)
    columns = torch.stack([(value / norms).flatten() for value in values])
    gram = (columns @ columns.T).numpy()
    if not np.isfinite(gram).all():
        return nothing
    fits = []
    for fit in _fits(list(outputs), gram):
        fits.append(fit)
        if fit.error < EXACT:
            break
    if (least := min(fit.error for fit in fits)) > trace.tolerance / 4:
        return nothing
    best = next(fit for fit in fits if fit.error <= MARGIN * least + EXACT)
    scales = {m: 1.0 if abs(scale - 1) < trace.tolerance else scale for m, scale in best.scales.items()}
    # A write of nothing leaves no mark on the sum. It is an outermost part whose output is too small to.
    inner, sizes = _inner(trace.calls), zip(outputs, np.sqrt(gram.diagonal()), strict=False)
    silent = [module for module, size in sizes if size <= least + EXACT and module not in inner]
    return best._replace(scales=dict.fromkeys(silent if len(scales) < 2 else (), 1.0) | scales)


def _candidates(trace: Trace) -> dict[nn.Module, Tensor]:
    """The outputs that could be writes: those that no later module takes, or passes on as its own."""
    times, found = Counter(call.module for call in trace.calls), dict[nn.Module, Tensor]()
    for previous, call in pairwise([trace.block, *trace.calls]):
        if times[call.module] > 1:  # A hook on it, as on a dropout that both parts share, would run twice.
            continue
        for module, output in list(found.items()):
            # All zeros are equal, so only the next call can be known to have taken one.
            is_taken = same(call.input, output) and (module is previous.module or bool(output.any()))
            if is_taken or (module in call.module.modules() and same(call.output, output)):
                del found[module]
        if call.output is not None and call.output.shape == trace.after.shape:
            found[call.module] = call.output
    return {module: output for module, output in found.items() if not same(output, trace.after)}


def _fits(modules: list[nn.Module], gram: np.ndarray) -> Iterator[_Fit]:
    """The best fit of each form, simplest first. `gram` ends with the block's input and then its change."""
    inner, before = [set(module.modules()) for module in modules], len(modules)
    for count, is_scaled in product(range(MOST_WRITES + 1), (False, True)):
        fits = []
        for chosen in combinations(range(len(modules)), count):
            if any(modules[first] in inner[second] for first, second in combinations(chosen, 2)):
                continue
            terms = [*chosen, *[before] * is_scaled]
            weights = np.linalg.lstsq(gram[np.ix_(terms, terms)], gram[terms, -1])[0]
            error = float(np.sqrt(max(gram[-1, -1] - weights @ gram[terms, -1], 0)))
            carry = 1 + float(weights[-1]) if is_scaled else 1.0
            if carry > 0:
                scales = {modules[i]: float(w) / carry for i, w in zip(chosen, weights, strict=False)}
                fits.append(_Fit(error, carry, scales))
        yield from sorted(fits, key=lambda fit: fit.error)[:1]


def _branches(calls: list[Call], writers: list[nn.Module]) -> dict[nn.Module, list[Call]]:
    """A call belongs to the writer that it holds, or else to the next one to finish."""
    branches: dict[nn.Module, list[Call]] = {}
    waiting = []
    for call in calls:
        if held := [writer for writer in branches if writer in call.module.modules()]:
            branches[held[-1]].append(call)
            continue
        waiting.append(call)
        if call.module in writers:
            branches[call.module], waiting = waiting, []
    return branches


def _by_kind(branches: dict[nn.Module, list[Call]], tolerance: float) -> dict[str, list[nn.Module]]:
    """The modules that make each kind of write.

    The first of two writes has attention's place, even in a hybrid's recurrent or convolutional block.
    """
    attending = [module for module, calls in branches.items() if _ends_in_attention(calls)]
    if len(attending) > 1:  # Two blocks in one have no one attention.
        return {}
    rest = [module for module in branches if module not in attending]
    mixing = rest[:1] if len(rest) == 2 and not attending else []
    if len(branches) != 2:
        mixing = [module for module in rest if _mixes_tokens(branches[module], tolerance)]
    alone = [module for module in rest if module not in mixing]
    if alone and not attending:
        attending, mixing = mixing[:1], mixing[1:]
    # Routed experts and a shared one read the same input, and are one MLP.
    mlp = [m for m in alone if m is alone[0] or same(branches[m][-1].input, branches[alone[0]][-1].input)]
    kinds = {"attention": attending, "mixer": mixing, "mlp": mlp, "extra": [m for m in alone if m not in mlp]}
    return {kind: modules for kind, modules in kinds.items() if modules}


def _ends_in_attention(calls: list[Call]) -> bool:
    """Attention that only feeds some other part, as a shared one may, is not the write."""
    telling = [call for call in calls if call.pattern_heads or has_matrix(call.module)]
    return bool(telling and telling[-1].pattern_heads)


def _mixes_tokens(calls: list[Call], tolerance: float) -> bool:
    """Whether any of these parts gives another output at the last token, once the others are reversed."""
    inner = _inner(calls)
    for call in calls:
        if call.module in inner or not has_matrix(call.module) or call.input is None or call.output is None:
            continue
        given = hooks.main_input(*call.arguments)
        rows = given.reshape(call.input.shape)
        outputs = []
        for states in (rows, torch.cat([rows[:-1].flip(0), rows[-1:]])):
            args, kwargs = hooks.with_main_input(*call.arguments, states.reshape(given.shape))
            outputs.append(hooks.main_output(call.module(*args, **kwargs)).reshape(len(rows), -1)[-1].float())
        if (outputs[1] - outputs[0]).norm() > tolerance / 4 * outputs[0].norm():
            return True
    return False


def _inner(calls: list[Call]) -> set[nn.Module]:
    return {part for call in calls for part in call.module.modules() if part is not call.module}

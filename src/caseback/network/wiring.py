"""Where each block reads the stream, and how finely its reads and writes divide by head."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from caseback.errors import UnsupportedError
from caseback.network import activated, borrowing, hooks
from caseback.network.network import Network
from caseback.network.tracing import Call, Place, Trace, discover, has_matrix, same, tolerance
from caseback.trials.graph import Block, Graph


class Reader(NamedTuple):
    """The attention or the MLP: its `module`, and the `norm` through which it sees the stream."""

    module: nn.Module
    norm: Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Affine:
    """A projection, as a matrix and a bias."""

    module: nn.Module
    inputs: int
    outputs: int
    stored: str | None  # how its `weight` holds the matrix: "out, in", "in, out", or not plainly

    def parts(self, like: Tensor) -> tuple[Tensor, Tensor | None]:
        """The matrix [output, input] and the bias [output]. Wrapped or packed weights are read by a run."""
        if self.stored is None:
            units = torch.eye(self.inputs + 1, self.inputs).to(like)  # The last row is 0, and gives the bias.
            outputs = self.module.forward(units[None])[0]
            return (outputs[:-1] - outputs[-1]).T, outputs[-1]
        weight: Any = self.module.weight
        return weight if self.stored == "out, in" else weight.T, getattr(self.module, "bias", None)


class HeadInput(NamedTuple):
    """The columns of a projection that the heads' queries, keys or values take."""

    letter: int  # 0 for queries, 1 for keys and 2 for values
    place: Place
    projection: Affine


@dataclass(frozen=True)
class Wiring:
    """One block. It has `inputs` only if its heads read apart, and an `output` only if they write apart."""

    attention: Reader
    mlp: Reader
    parallel: bool
    heads: int
    inputs: list[HeadInput]
    output: Affine | None


@borrowing.borrowing
def find_wiring(network: Network, bypassed: bool) -> list[Wiring]:
    """Each block's wiring. A model whose blocks do not all add two writes to the stream has none.

    Where the stream is `bypassed`, a key or a value may serve later blocks, so heads do not read apart.
    """
    for level in range(network.depth):
        if (kinds := [site.kind for site in network.writes(level)]) != ["attention", "mlp"]:
            added = ", ".join(map(repr, kinds)) or "no write that could be found"
            raise UnsupportedError(
                "This model has no edges: they need every block to add just its attention's and its MLP's "
                f"writes to the stream, and block {level} adds {added}. Patch its states or heads instead."
            )
    network.found("query")
    network.evaluate()
    wiring = [_wiring(network, level, trace) for level, trace in enumerate(_disturbed_traces(network))]
    return [replace(block, inputs=[]) for block in wiring] if bypassed else wiring


def graph_of(wiring: list[Wiring], width: int, bypassed: bool) -> Graph:
    """The edges that this wiring allows."""
    blocks = (
        Block(heads=w.heads, heads_write=bool(w.output), heads_read=bool(w.inputs), parallel=w.parallel)
        for w in wiring
    )
    return Graph(blocks=tuple(blocks), width=width, bypassed=bypassed)


@borrowing.borrowing
def _disturbed_traces(network: Network) -> list[Trace]:
    """With noise in each attention's write, since one of zero would hide whether the MLP reads it."""
    rng = torch.Generator().manual_seed(0)

    def disturbed(forward: Callable, *args: object, **kwargs: object) -> object:
        output = forward(*args, **kwargs)
        write = hooks.main_output(output)
        return hooks.with_main_output(output, write + torch.randn(write.shape, generator=rng).to(write))

    for level, write in network.places["attention"].items():
        module = network.places["head"].get(level, write).module
        borrowing.stand_in(module, partial(disturbed, module.forward))
    return discover(network.module, network.row(network.probe))


def _wiring(network: Network, level: int, trace: Trace) -> Wiring:
    calls = {call.module: call for call in trace.calls}
    write = network.places["attention"][level]
    written = calls[write.module].output
    assert written is not None
    between = trace.before + write.scale * written
    # What the block's parts may take: the stream at either point, or what a norm has made of it.
    norms = [
        call
        for call in trace.calls
        if not has_matrix(call.module)
        and any(_close(call.input, stream, trace) for stream in (trace.before, between))
    ]
    offered = [trace.before, between, *(norm.output for norm in norms)]
    takers = [
        c for c in trace.calls if has_matrix(c.module) and any(_close(c.input, o, trace) for o in offered)
    ]
    inner = {part for call in takers for part in call.module.modules() if part is not call.module}
    readers = [call for call in takers if call.module not in inner]
    if len(readers) != 2:
        raise UnsupportedError(
            f"This model has no edges: block {level} reads the stream in {len(readers)} places, and not once "
            "for attention and once for its MLP. Patch its states or heads instead."
        )
    attention, mlp = readers
    # Two norms of one input give the same output until they are trained, and then only their order tells.
    first = next((norm for norm in norms if same(norm.output, attention.input)), None)
    second = next((norm for norm in reversed(norms) if same(norm.output, mlp.input)), None)
    read = (second or mlp).input
    assert read is not None
    parallel = bool((read - trace.before).norm() < (read - between).norm())

    heads = network.places["head"][level] if level in network.levels("head") else None
    writes_apart = heads is not None and same(calls[heads.module].output, written)
    if heads and activated.is_in(heads.module):  # Its matrix differs from token to token.
        writes_apart = False
    return Wiring(
        Reader(attention.module, first.module if first else nn.Identity()),
        Reader(mlp.module, second.module if second else nn.Identity()),
        parallel,
        heads.units if heads else 0,
        _head_inputs(network, level, calls, attention) if heads else [],
        _affine(calls[heads.module], trace.tolerance) if heads and writes_apart else None,
    )


def _head_inputs(network: Network, level: int, calls: dict[nn.Module, Call], reader: Call) -> list[HeadInput]:
    """Nothing, unless every column that a head reads comes straight from a projection of the stream."""
    if level not in network.levels("query"):
        return []
    query, key, value = (network.places[kind][level] for kind in ("query", "key", "value"))
    places = [(0, query), (1, key), (2, value), *([(0, query.gate)] if query.gate else [])]
    if not all(has_matrix(p.module) and same(calls[p.module].input, reader.input) for _, p in places):
        return []
    if any(activated.is_in(p.module) for _, p in places):
        return []
    affine = {p.module: _affine(calls[p.module], tolerance(network.dtype)) for _, p in places}
    return [HeadInput(letter, place, affine[place.module]) for letter, place in places]


def _affine(call: Call, allowed: float) -> Affine:
    """A square weight does not say which way round it is, so each is tried on the call's last token."""
    assert call.input is not None and call.output is not None
    weight, inputs, outputs = getattr(call.module, "weight", None), call.input.shape[1], call.output.shape[1]
    is_plain = type(weight) is nn.Parameter and weight.is_floating_point() and not weight.is_meta
    if not is_plain or next(call.module.children(), None) is not None:
        return Affine(call.module, inputs, outputs, None)
    assert weight is not None
    for stored, shape in (("out, in", weight.shape), ("in, out", weight.shape[::-1])):
        if shape == (outputs, inputs):
            affine, row = (
                Affine(call.module, inputs, outputs, stored),
                torch.linspace(-1, 2, inputs).to(weight),
            )
            got, wanted = nn.functional.linear(row, *affine.parts(row)), call.module.forward(row[None])[0]
            if (got - wanted).norm() <= allowed * wanted.norm():
                return affine
    return Affine(call.module, inputs, outputs, None)


def _close(values: Tensor | None, stream: Tensor | None, trace: Trace) -> bool:
    if values is None or stream is None or values.shape != stream.shape:
        return False
    return bool(((values - stream).norm(dim=1) <= trace.tolerance * stream.norm(dim=1)).all())

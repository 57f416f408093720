"""The table of sites. The executors, the methods and the self-check know a kind of site only from here.

To add a kind, write a function in `structure.py` that finds it in a block, and give it a row in `KINDS`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from caseback.errors import CasebackError
from caseback.network import projections, structure
from caseback.network.tracing import Place, Trace

Side = Literal["input", "output", "weights"]


@dataclass(frozen=True)
class Proof:
    """How the self-check proves a kind of site, under the check's `name` and `statement`.

    - "carries": patching a prompt with its own values at every level leaves the output as it was.
    - "sums": with the other kinds of this proof, it adds up to each block's change, before any scaling.
    - "makes": taking all of its units from another prompt gives that prompt's `write`.
    - "weighs": its weights are causal, and sum to at most 1.
    - "attends": one head's query and key give another prompt's pattern, and its value that prompt's output.

    A `lazy` proof waits, as does the search for its kinds, until one of them is first used.
    """

    name: str
    statement: str
    method: Literal["carries", "sums", "makes", "weighs", "attends"]
    write: str | None = None
    lazy: bool = False


@dataclass(frozen=True)
class SiteKind:
    """A kind of site. `find` gives its module in one block, with the number and size of its units."""

    name: str
    title: str
    find: Callable[[Trace], Place | None]
    side: Side  # which part of that module's call is hooked
    proof: Proof
    unit: str | None = None  # the name of the axis along which it divides, if it does
    axis: Literal["depth", "block"] = "block"  # Depths lie between blocks, so there is one more of them.
    rare: bool = False  # Few models have it, so its absence is not remarked on.

    @property
    def editable(self) -> bool:
        """Weights are returned after they have been used, so an edit to them would change nothing."""
        return self.side != "weights"


_STREAM = Proof("self-patch", "patching a prompt with itself changes nothing", "carries")
_WRITES = Proof("writes", "attention and MLP writes sum to each block's change", "sums")
_HEADS = Proof("heads", "the heads together make the attention's write", "makes", write="attention")
_PATTERNS = Proof("patterns", "attention weights are causal and sum to at most 1", "weighs")
_INPUTS = Proof("qkv", "each head attends by its own query, key and value", "attends", lazy=True)
_NEURONS = Proof("neurons", "the neurons together make the MLP's write", "makes", write="mlp", lazy=True)

# In the order in which a block computes them.
KINDS = {
    kind.name: kind
    for kind in (
        SiteKind("state", "States", structure.find_state, "input", _STREAM, axis="depth"),
        SiteKind("query", "Queries", partial(projections.find_part, "query"), "output", _INPUTS, unit="head"),
        SiteKind("key", "Keys", partial(projections.find_part, "key"), "output", _INPUTS, unit="head"),
        SiteKind("value", "Values", partial(projections.find_part, "value"), "output", _INPUTS, unit="head"),
        SiteKind("pattern", "Attention patterns", structure.find_pattern, "weights", _PATTERNS, unit="head"),
        SiteKind("head", "Heads", structure.find_heads, "input", _HEADS, unit="head"),
        SiteKind(
            "attention", "Attention writes", partial(structure.find_write, "attention"), "output", _WRITES
        ),
        SiteKind(
            "mixer", "Mixer writes", partial(structure.find_write, "mixer"), "output", _WRITES, rare=True
        ),
        SiteKind("neuron", "Neurons", structure.find_neurons, "input", _NEURONS, unit="neuron"),
        SiteKind("mlp", "MLP writes", partial(structure.find_write, "mlp"), "output", _WRITES),
        SiteKind(
            "extra", "Extra writes", partial(structure.find_write, "extra"), "output", _WRITES, rare=True
        ),
    )
}


def named(name: str) -> SiteKind:
    """The row of the table for `name`."""
    if not isinstance(name, str) or name not in KINDS:
        raise CasebackError(f"There is no site {name!r}. Use one of {', '.join(editable())}.")
    return KINDS[name]


def editable() -> list[str]:
    """The kinds that hold a vector for each token, which can be read and edited."""
    return [kind.name for kind in KINDS.values() if kind.editable]


def parts() -> list[str]:
    """The editable kinds inside a block."""
    return [name for name in editable() if KINDS[name].axis == "block"]


def proved_by(proof: Proof) -> list[str]:
    """The kinds that stand or fall with one proof."""
    return [kind.name for kind in KINDS.values() if kind.proof == proof]


def writes() -> list[str]:
    """The kinds that a block adds to the stream."""
    return [kind.name for kind in KINDS.values() if kind.proof.method == "sums"]

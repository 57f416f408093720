"""Why the model said that: one prompt's score, divided among its tokens, heads and neurons."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import xarray as xr

from caseback import formats
from caseback.engine.checks import checked
from caseback.engine.footprint import ModelSizes
from caseback.engine.gradients import EMBEDDING
from caseback.engine.relevance import HeldRun
from caseback.engine.values import finite
from caseback.errors import CasebackError, UnsupportedError
from caseback.methods.explanation_graph import tested_graph
from caseback.methods.next_token import NextToken, next_token
from caseback.model import arguments
from caseback.model.model import Model
from caseback.model.ready import ready
from caseback.network import borrowing, memory
from caseback.network.tracing import tolerance
from caseback.trials import Logits, Site, Trial

NODES, MOST_NODES = 20, 200
_SURELY_FITS = 1 << 29  # bytes. Asking how much is free takes longer than explaining a short prompt.


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """How the `score` of `answer` divides, in nats. The `tokens` and the `biases` add up to it.

    `tokens` is [position], `heads` [block, position, head] and `neurons` [block, position, neuron]. Those
    two have no blocks if the model lacks such parts. `against` is None for the mean logit.
    """

    answer: str
    against: str | None
    score: float
    biases: float
    tokens: xr.DataArray
    heads: xr.DataArray
    neurons: xr.DataArray
    model: Model = field(kw_only=True)
    asked: NextToken = field(kw_only=True)
    nodes: int = field(kw_only=True)

    @cached_property
    def graph(self) -> xr.Dataset:
        """The heads and neurons of largest share, with their edges and what ablating each really does.

        It runs the model when it is first read. `caseback.methods.explanation_graph` lists its variables.
        """
        ready(self.model)
        return tested_graph(self.model, self.asked, self.nodes, self.score)

    def __repr__(self) -> str:
        shares = zip(self.tokens.token.values, self.tokens.values.tolist(), strict=True)
        parts = [*((formats.token(token), share) for token, share in shares), ("(biases)", self.biases)]
        rival = "the mean logit" if self.against is None else repr(self.against)
        heading = f"<caseback.Explanation: {self.answer!r} leads {rival} by {self.score:.2f} nats>"
        return "\n".join([heading, *(f"{share:8.2f}  {name}" for name, share in parts)])


def explain(
    model: Model,
    prompt: object,
    answer: str | None = None,
    against: str | None = None,
    *,
    token: int | None = None,
    nodes: int = NODES,
) -> Explanation:
    """Divide logit(`answer`) − logit(`against`) among the tokens, heads and neurons of one `prompt`.

    With no answer, it is the model's own; with nothing against it, the mean logit. Answers of several tokens
    are explained at the first in which they differ. `token` picks another, counting from 0: of the answer,
    or else of the assistant's turn that ends a conversation, or else of the model's own greedy reply.

    A share is a value times the score's gradient there, while attention, norms and gates are held fixed. It
    only predicts what ablation would do. `caseback.plot` draws the largest `nodes`, each really ablated.
    """
    ready(model)
    if (nodes := arguments.whole(nodes, "nodes", 1)) > MOST_NODES:
        raise CasebackError(f"A graph can show at most {MOST_NODES} `nodes`. Ask for fewer.")
    asked = next_token(model, prompt, answer, against, token)
    checked(model.network, Trial(asked.prompt, [Logits([asked.answer or 0, asked.against or 0])]))
    _refuse_too_long(model, len(asked.prompt.ids))
    model.gradients.require_shares()
    return _explained(model, asked, nodes)


@borrowing.borrowing
def _explained(model: Model, asked: NextToken, nodes: int) -> Explanation:
    run, label = HeldRun(model.network, asked.prompt.ids, asked.answer, asked.against), model.tokens.label
    if run.answer == asked.against:
        raise CasebackError(f"{label(run.answer)!r} is the answer itself. Set another token against it.")
    logits, tokens = finite(run.logits.detach(), "the output"), finite(run.shares(EMBEDDING), EMBEDDING)[:, 0]
    score, biases = float(run.score.detach()), float(run.biases)
    largest = max(np.abs(tokens).sum() + abs(biases), np.abs(logits).max())
    if not abs(tokens.sum() + biases - score) <= tolerance(model.network.dtype) * largest:
        raise UnsupportedError(
            f"On this prompt the shares and the biases add up to {tokens.sum() + biases:.4g}, and the score "
            f"is {score:.4g}. Remove any hook of your own from the model, and load it in float32."
        )
    positions = {"position": range(len(tokens)), "token": ("position", list(map(label, asked.prompt.ids)))}
    return Explanation(
        label(run.answer),
        None if asked.against is None else label(asked.against),
        score,
        biases,
        xr.DataArray(tokens, positions, "position", name="share"),
        _by_block(run, "head", len(tokens)).assign_coords(positions),
        _by_block(run, "neuron", len(tokens)).assign_coords(positions),
        model=model,
        asked=asked._replace(answer=run.answer),
        nodes=nodes,
    )


def _by_block(run: HeldRun, kind: str, length: int) -> xr.DataArray:
    """Blocks with fewer units are padded with NaN."""
    blocks = run.network.levels(kind)
    units = run.network.units(kind) if blocks else 0
    shares = np.full((len(blocks), length, units), np.nan, dtype=np.float32)
    for row, site in zip(shares, (Site(kind, block) for block in blocks), strict=True):
        row[:, : run.network.place(site).units] = finite(run.shares(site), site)
    return xr.DataArray(shares, {"block": blocks, kind: range(units)}, ("block", "position", kind), "share")


def _refuse_too_long(model: Model, length: int) -> None:
    sizes = ModelSizes(model.blocks, model.heads, model.network.width(EMBEDDING))
    needed = length * sizes.token_bytes("sites", recomputed=False)
    if needed > _SURELY_FITS and needed > (free := memory.free_beside(model.network.module)):
        raise CasebackError(
            f"Explaining {length:,} tokens takes about {needed / 1e9:.1f} GB, and {free / 1e9:.1f} GB is "
            "free. Shorten the prompt."
        )

"""The few heads and neurons that an explanation draws, each ablated for real. Values are in nats.

A graph has its `score` and `biases`, and the `token_share` of each position. Its nodes come largest first:

- [node]: the `kind`, `block`, `number` and position `at`; the `share`; `ablated`, the score that is lost when
  it alone is set to zero; and `carried`, the part of the score that passes through it or any earlier node.
- [node, rank]: the tokens that its write `promotes` most, of the 1,000 likeliest to come next.
- [node, position]: where a head `looks`.
- [receiver, sender]: `edges`. Senders are the positions and then the nodes; receivers the nodes and then
  the answer.
"""

import numpy as np
import torch
import xarray as xr

from caseback.engine.gradients import EMBEDDING
from caseback.engine.relevance import HeldRun, Unit
from caseback.engine.values import finite
from caseback.errors import CasebackError, UnsupportedError
from caseback.methods.next_token import NextToken
from caseback.model.model import Model
from caseback.network import borrowing
from caseback.network.tracing import tolerance
from caseback.trials import Activation, Logits, Pattern, Positions, Replace, Site, Trial

PROMOTED, CANDIDATES = 5, 1000  # Over the whole vocabulary, the lens of one write shows mostly rare tokens.
_WRITES = {"head": "attention", "neuron": "mlp"}


def tested_graph(model: Model, asked: NextToken, count: int, score: float) -> xr.Dataset:
    """The graph of `count` nodes, unless the model has changed since it gave `score`."""
    graph = _traced(model, asked, count)
    if abs(graph.score - score) > tolerance(model.network.dtype) * max(abs(score), 1):
        raise CasebackError("The model has changed since this explanation was made. Call explain again.")
    units, label = units_of(graph), model.tokens.label
    writes = [Activation(_write(model, unit), unit.position) for unit in units]
    trials = [Trial(asked.prompt, [Logits(), *writes])]
    trials += [
        Trial(asked.prompt, [Logits(), write], [zeroed(model, unit)])
        for unit, write in zip(units, writes, strict=True)
    ]
    (logits, *written), *ablations = model.run(trials)
    lost = [_score(asked, logits[0]) - _score(asked, without[0]) for without, _ in ablations]
    changes = np.concatenate(written) - np.concatenate([write for _, write in ablations])
    assert asked.answer is not None
    return graph.assign(
        ablated=("node", lost),
        promotes=(("node", "rank"), _promoted(model, changes, logits[0])),
        looks=(("node", "position"), _looks(model, asked, units)),
    ).assign_attrs(answer=label(asked.answer), against="" if asked.against is None else label(asked.against))


def units_of(graph: xr.Dataset) -> list[Unit]:
    """A graph's nodes."""
    columns = (graph[name].values.tolist() for name in ("kind", "block", "at", "number"))
    return [Unit(*row) for row in zip(*columns, strict=True)]


def zeroed(model: Model, unit: Unit, positions: Positions | None = None) -> Replace:
    """The ablation that a share predicts: at the unit's own position, unless `positions` are given."""
    where = unit.position if positions is None else positions
    return Replace(unit.site, where, np.zeros(model.network.width(unit.site)))


@borrowing.borrowing
def _traced(model: Model, asked: NextToken, count: int) -> xr.Dataset:
    ids = asked.prompt.ids
    run = HeldRun(model.network, ids, asked.answer, asked.against)
    if not run.sites:
        raise UnsupportedError("This model has no usable heads or neurons to draw. Read the tokens' shares.")
    # The first position is where heads rest their attention, and its huge values are alike in any prompt.
    shares = _largest(run, count, first=min(1, len(ids) - 1))
    units = list(shares)
    carried = [run.carried(units[:end]) for end in model.track(range(1, len(units) + 1), "nodes")]
    kinds, blocks, positions, numbers = zip(*units, strict=True)
    variables = {
        "score": float(run.score.detach()),
        "biases": float(run.biases),
        "token_share": ("position", finite(run.shares(EMBEDDING), EMBEDDING)[:, 0]),
        "kind": ("node", list(kinds)),
        "block": ("node", list(blocks)),
        "number": ("node", list(numbers)),
        "at": ("node", list(positions)),
        "share": ("node", list(shares.values())),
        "carried": ("node", finite(torch.stack(carried), "the output")),
        "edges": (("receiver", "sender"), finite(run.edges(units), "the output")),
    }
    coords = {
        "position": range(len(ids)),
        "token": ("position", list(map(model.tokens.label, ids))),
        "node": [f"{unit.kind} {unit.block}.{unit.number} at {unit.position}" for unit in units],
    }
    return xr.Dataset(variables, coords)


def _largest(run: HeldRun, count: int, first: int) -> dict[Unit, float]:
    found = {}
    for site in run.sites:
        shares = finite(run.shares(site), site)[first:]
        for cell in np.argpartition(-np.abs(shares), min(count, shares.size - 1), axis=None)[:count]:
            position, number = divmod(int(cell), shares.shape[1])
            found[Unit(site.kind, site.level, first + position, number)] = float(shares[position, number])
    return {unit: found[unit] for unit in sorted(found, key=lambda unit: (-abs(found[unit]), unit))[:count]}


def _write(model: Model, unit: Unit) -> Site:
    """Where a unit's output first shows. In a block whose writes do not add up, that is its own output."""
    kind = _WRITES[unit.kind]
    return (
        Site(kind, unit.block) if unit.block in model.network.levels(kind) else Site("state", unit.block + 1)
    )


def _score(asked: NextToken, logits: np.ndarray) -> float:
    return float(logits[asked.answer] - (logits.mean() if asked.against is None else logits[asked.against]))


def _promoted(model: Model, writes: np.ndarray, output: np.ndarray) -> list[list[str]]:
    """Through the lens. Less the lens of the opposite write, which takes out the final norm's bias."""
    if "lens" in model.network.unproved:
        return [[""] * PROMOTED] * len(writes)
    states = torch.nn.functional.normalize(torch.from_numpy(writes)) * writes.shape[1] ** 0.5
    likeliest = np.argsort(-output)[:CANDIDATES]
    raised, lowered = (model.network.unembed(side, likeliest.tolist()) for side in (states, -states))
    best = likeliest[finite(lowered - raised, "the output").argsort()[:, :PROMOTED]]
    return [
        [model.tokens.label(token) if write.any() else "" for token in tokens]
        for tokens, write in zip(best, writes, strict=True)
    ]


def _looks(model: Model, asked: NextToken, units: list[Unit]) -> np.ndarray:
    looks = np.full((len(units), len(asked.prompt.ids)), np.nan, dtype=np.float32)
    blocks = model.network.levels("pattern")
    heads = {row: unit for row, unit in enumerate(units) if unit.kind == "head" and unit.block in blocks}
    if heads:
        (patterns,) = model.run([Trial(asked.prompt, [Pattern(u.block, u.position) for u in heads.values()])])
        for (row, unit), pattern in zip(heads.items(), patterns, strict=True):
            looks[row] = pattern[unit.number, 0]
    return looks

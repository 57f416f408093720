"""Finding a circuit by learning a mask over the edges, under a budget that shrinks to the size wanted.

Attribution judges each edge with all others in place, so it misses those that matter only once others are
gone. Here it only screens. The mask, which has a value from 0 to 1 for each screened edge, is then trained,
so that each pair's score under the circuit is that pair's own score on the source.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, repeat

import numpy as np
import torch
from torch import Tensor

from caseback.engine.values import finite
from caseback.methods.attribute import mean_edge_attribution
from caseback.methods.mask_batches import MaskBatches
from caseback.methods.pairs import Aligned, Pairs
from caseback.methods.token_pairs import equally_long, token_pairs
from caseback.model import arguments
from caseback.model.model import Model
from caseback.network import borrowing

UPDATES = 80
SCREENED = 16  # times the size wanted
MOST_SCREENING_PAIRS = 128
SHRINKING = 0.6  # the share of the updates over which the budget falls
RATE, MOMENTA = 0.3, (0.8, 0.95)
FIRST_TEMPERATURE, LAST_TEMPERATURE = 1.0, 0.2
UPDATES_PER_CANDIDATE, HARD_UPDATES, HARD_RATE = 20, 3, 0.06
JUDGING_BATCHES = 8


@dataclass(frozen=True)
class Learned:
    """What `learn_circuit` found. Arrays are [edge].

    `ranking` holds the indices of all edges. First comes the circuit, by attribution; then the edges that
    lost their place in it, the latest first; and then the rest, by attribution.
    """

    ranking: np.ndarray
    attribution: np.ndarray  # EAP-IG, in nats
    screened: np.ndarray  # whether an edge was in the trained mask


def find_circuit(
    model: Model, pairs: Pairs | Sequence[Aligned], size: int = 1000, *, seed: int = 0, updates: int = UPDATES
) -> list[str]:
    """The names of at most `size` edges, through which each pair's score is nearly its source's own.

    The edges come largest attribution first, and each lies on a path from the input to the logits. They are
    fitted to these pairs, in `updates` steps on a few pairs each, so test them on others with `circuit`.
    Pairs whose prompts differ in length are left out with a warning.
    """
    learned = learn_circuit(model, pairs, size, seed=seed, updates=updates)
    graph = model.gradients.edges().graph
    chosen, mask = learned.ranking[:size], np.zeros(len(learned.ranking), dtype=bool)
    mask[chosen] = True
    return [graph.names[edge] for edge in chosen[graph.connected(mask)[chosen]]]


@borrowing.borrowing
def learn_circuit(
    model: Model,
    pairs: Pairs | Sequence[Aligned],
    size: int,
    *,
    seed: int = 0,
    updates: int = UPDATES,
    attribution: np.ndarray | None = None,
) -> Learned:
    """As `find_circuit`, with a ranking of all edges. Pass the pairs' `attribution` if you have it."""
    size, updates = arguments.whole(size, "size", least=1), arguments.whole(updates, "updates", least=1)
    rng = np.random.default_rng(arguments.whole(seed, "seed", least=0))
    matches = equally_long(model, pairs).matches
    if attribution is None:
        sample = np.sort(rng.permutation(len(matches))[:MOST_SCREENING_PAIRS])
        attribution = mean_edge_attribution(model, [matches[index] for index in sample])
    strength = np.abs(attribution)
    screened = np.zeros(len(strength), dtype=bool)
    screened[np.argsort(-strength, kind="stable")[: SCREENED * size]] = True
    stayed = np.zeros(len(strength))
    if size < len(strength):
        stayed[screened] = _train(model, matches, screened, strength[screened], size, updates, rng)
    return Learned(np.lexsort((-strength, -stayed)), attribution, screened)


def _train(
    model: Model,
    matches: list[Aligned],
    screened: np.ndarray,
    strength: np.ndarray,
    size: int,
    updates: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """[screened edge]: the last update, counted from 1, after which it was within the budget."""
    borrowing.leave_inference_mode()
    model.network.evaluate()
    edges = model.gradients.edges()
    closed = edges.mask(np.zeros_like(screened))
    index = torch.from_numpy(np.flatnonzero(screened)).to(closed.device)
    logits = torch.tensor(np.log(strength + 1e-12), dtype=torch.float32, requires_grad=True)
    optimiser = torch.optim.Adam([logits], RATE, MOMENTA)
    pairs, stayed = MaskBatches(model, edges, token_pairs(model, matches)), np.zeros(len(strength))
    supply = chain.from_iterable(map(pairs.shuffled, repeat(rng)))
    first_budget = max(len(strength) / 2, size)

    def among_all(mask: Tensor) -> Tensor:
        return closed.index_copy(0, index, mask.detach().to(closed))

    def step(budget: float, temperature: float, rate: float, hard: bool = False) -> None:
        with torch.enable_grad():
            soft = _soft_mask(logits / temperature, budget)
        # A hard update runs the circuit itself, and the gradient passes as if through the soft mask.
        gradient = pairs.gradient(next(supply), among_all(_highest(logits, size) if hard else soft))
        (logits.grad,) = torch.autograd.grad(soft, logits, gradient[index].cpu())
        optimiser.param_groups[0]["lr"] = rate
        optimiser.step()
        finite(logits.detach(), "the mask")

    for update in model.track(range(1, updates + 1), "updates"):
        done = update / updates
        budget = size * (first_budget / size) ** max(1 - done / SHRINKING, 0)
        temperature = FIRST_TEMPERATURE * (LAST_TEMPERATURE / FIRST_TEMPERATURE) ** done
        step(budget, temperature, RATE * min(1, 0.05 + (1 - done) / (1 - SHRINKING)))
        stayed[_highest(logits, round(budget)).bool().numpy()] = update

    # Rounding the last fractions moves every score the same way. A few updates without them mend that.
    candidates = [_highest(logits, size)]
    for _ in model.track(range(updates // UPDATES_PER_CANDIDATE), "candidates"):
        for _ in range(HARD_UPDATES):
            step(size, LAST_TEMPERATURE, HARD_RATE, hard=True)
        candidates.append(_highest(logits, size))
    errors: list[list[Tensor]] = [[] for _ in candidates]
    for batch in pairs.shuffled(rng)[:JUDGING_BATCHES] if len(candidates) > 1 else ():
        for misses, candidate in zip(errors, candidates, strict=True):
            misses.append(pairs.errors(batch, among_all(candidate)))
    best = min(range(len(candidates)), key=lambda number: _misfit(errors[number]))
    stayed[candidates[best].bool().numpy()] = updates + 1
    return stayed


def _highest(logits: Tensor, count: int) -> Tensor:
    """A mask of 1 for the `count` highest, and of 0 for the rest."""
    return torch.zeros_like(logits).index_fill(0, logits.argsort(descending=True, stable=True)[:count], 1)


def _misfit(errors: list[Tensor]) -> float:
    """The pair error and the miss in faithfulness, before either is divided by the gap."""
    return float(torch.cat(errors).abs().mean() + torch.cat(errors).mean().abs()) if errors else 0.0


def _soft_mask(logits: Tensor, budget: float) -> Tensor:
    """Values from 0 to 1 that sum to `budget`. Raising one lowers the rest, and the gradient knows it."""
    with torch.no_grad():
        low, high = float(logits.min()) - 20, float(logits.max()) + 20
        for _ in range(40):
            middle = (low + high) / 2
            low, high = (middle, high) if torch.sigmoid(logits - middle).sum() > budget else (low, middle)
        slopes = torch.sigmoid(logits - low) * torch.sigmoid(low - logits)
    shift = slopes @ logits / slopes.sum().clamp_min(1e-30)
    return torch.sigmoid(logits - low - (shift - shift.detach()))

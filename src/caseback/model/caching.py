"""The self-check of writing many texts at once from the model's own cache. It is run when first needed."""

from functools import partial

import numpy as np

from caseback.engine.dispatch import Engine
from caseback.engine.generation import Caching, Choice, Draft, decoded
from caseback.engine.row_planner import FEWEST_SPARED
from caseback.model.model import Model
from caseback.model.proofs import ArrayComparison, Comparisons, Prover
from caseback.model.selfcheck import allowance, judge
from caseback.network import adapters, borrowing, hooks
from caseback.trials import Add, Logits, Prompt, Site, Trial

NEW_TOKENS = 2
# From the quickest down: what each way of caching rests on, and what is lost if that cannot be shown.
_WAYS: dict[Caching, tuple[str, str]] = {
    "padded": ("padded texts can go on from the model's cache", "only prompts of one length are batched"),
    "equal": ("texts can go on from the model's cache", "each new token runs the whole text again"),
}


@borrowing.borrowing
def proved_caching(model: Model) -> Caching:
    """The quickest way of using the model's cache that gives what plain passes give."""
    module = model.network.module
    if adapters.takes_the_cache(module):
        return "none"
    if hooks.has_foreign(module):  # It is written for `transformers`' own `generate`, on one prompt.
        return "alone"
    if model.engine.executor == "reference":
        return "none"
    for caching, (statement, cost) in _WAYS.items():
        name = f"{caching}-texts"
        if not (check := next((made for made in model.later_checks if made.name == name), None)):
            prover = Prover(model.network)
            check = judge(
                name, statement, partial(_texts, prover, caching), partial(allowance, prover, False)
            )
            model.later_checks.append(check)
        if check.passed:
            return caching
        model.fall_back(f"The self-check could not show that {statement}, so in generation {cost}.")
    return "none"


def _texts(prover: Prover, caching: Caching) -> Comparisons:
    """Two prompts, of which one forks at its last token, in so many ways that its stem is run apart."""
    middle, ids = Site("state", prover.network.depth // 2), prover.prompt.ids
    long, new = Prompt("self-check", ids[:-NEW_TOKENS]), ids[-NEW_TOKENS:]
    other = Prompt("self-check, other", ids[NEW_TOKENS + 3 * (caching == "padded") :])
    forks = FEWEST_SPARED // max(len(long.ids) - 1, 1) + 2
    pushes = [Add(middle, slice(-1, None), prover.seen[middle][-1] * fork / forks) for fork in range(forks)]
    drafts = [*(Draft(long, [push]) for push in pushes), Draft(other)]
    seen: list[list[np.ndarray]] = [[] for _ in drafts]

    def forcing(logits: list[np.ndarray]) -> Choice:
        def choose(step: np.ndarray) -> int:
            logits.append(step)
            return new[len(logits) - 1]

        return choose

    forced = [d._replace(sampler=partial(forcing, logits)) for d, logits in zip(drafts, seen, strict=True)]
    list(decoded(Engine(prover.network, "batched"), forced, NEW_TOKENS, caching))
    trials = [Trial(d.prompt, [Logits(None, slice(-1, None))], d.edits, new[:-1]) for d in drafts[-2:]]
    for got, (wanted,) in zip(seen[-2:], prover.reference.run(trials), strict=True):
        yield ArrayComparison("logits", np.array(got), wanted)

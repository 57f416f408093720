"""Pairs, as the runs with gradients take them."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from caseback.engine import checks
from caseback.engine.batching import Found, batches
from caseback.engine.footprint import Work
from caseback.engine.rows import PairRows, TokenPair
from caseback.errors import CasebackError, CasebackWarning
from caseback.methods.pairs import Aligned, Pairs, aligned
from caseback.model.model import Model
from caseback.model.ready import ready
from caseback.network.tokens import shared_length

MOST_LISTED = 3


class Named(NamedTuple):
    """Pairs in tokens, and what to call each."""

    names: list[str]
    matches: list[Aligned]


def named_pairs(model: Model, pairs: Pairs | Sequence[Aligned]) -> Named:
    """The pairs in tokens, unless they are already."""
    ready(model)
    if isinstance(pairs, list | tuple) and pairs and all(isinstance(pair, Aligned) for pair in pairs):
        return Named([f"{match.source.text} → {match.target.text}" for match in pairs], list(pairs))
    given, matches = aligned(model, pairs)
    return Named(list(map(str, given)), matches)


def equally_long(model: Model, pairs: Pairs | Sequence[Aligned]) -> Named:
    """The pairs whose prompts have as many tokens as each other. A warning names the rest."""
    kept, unequal = Named([], []), []
    for name, match in zip(*named_pairs(model, pairs), strict=True):
        if len(match.source.ids) == len(match.target.ids):
            kept.names.append(name)
            kept.matches.append(match)
        else:
            unequal.append(name)
    if unequal:
        listed = ", ".join(f"{name!r:.120}" for name in unequal[:MOST_LISTED])
        why = f"An edge needs prompts of equal length in tokens, and {len(unequal)} of the pairs lack that"
        why += f" ({listed}{', …' if len(unequal) > MOST_LISTED else ''})."
        if not kept.matches:
            raise CasebackError(f"{why} That is all of them. Choose words of equal length, or patch heads.")
        advice = (
            f"They are left out, and {len(kept.matches)} are used. Choose words of equal length to keep them."
        )
        warnings.warn(f"{why} {advice}", CasebackWarning, stacklevel=3)
    return kept


def token_pairs(model: Model, matches: Iterable[Aligned], whole: bool = False) -> list[TokenPair]:
    """Their runs will start where their prompts part, if the model allows it and they need not be `whole`."""
    model.gradients.require_gradients()
    skips, pairs = not whole and model.gradients.skips_prefix(), []
    for match in matches:
        source, target = match.source.ids, match.target.ids
        for trial in (*match.contrast(match.source), *match.contrast(match.target)):
            checks.checked(model.network, trial)
        alike = min(shared_length(source, target), len(source) - 1, len(target) - 1)
        pairs.append(TokenPair(source, target, match.score, match.counterpart, alike if skips else 0))
    return pairs


def each_batch(
    model: Model, pairs: Sequence[TokenPair], work: Work, measure: Callable[[PairRows], Found]
) -> Iterator[tuple[PairRows, Found]]:
    """Batches that fit in memory, each with what `measure` gives for it. Their progress is shown."""
    room, count = model.gradients.room(work), sum(1 for _ in batches(model.network, pairs))
    room.require(pairs)
    for rows in model.track(batches(model.network, pairs), "batches", count):
        yield from room.results(measure, rows)

"""Decoding under edits."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from torch import Tensor

from caseback.engine import checks
from caseback.engine.dispatch import Engine
from caseback.engine.values import edited, finite, given_rows
from caseback.errors import CasebackError
from caseback.network import activated, adapters, borrowing, hooks
from caseback.trials import Edit, Logits, Prompt, Site, Trial

Choice = Callable[[np.ndarray], int]  # of the next token, from the logits [vocabulary]


def decoded(
    engine: Engine, prompt: Prompt, edits: Sequence[Edit], count: int, choose: Choice
) -> Iterator[int]:
    """The ids of `count` new tokens, lazily. An edit reaches them if its positions are an open slice."""
    network = engine.network
    # The new tokens are not known yet, and only their number matters to where the edits fall.
    whole = checks.checked(network, Trial(prompt, [Logits()], edits, (0,) * (count - 1)))
    for edit in whole.edits:
        rows = given_rows(edit)
        is_by_position = rows is not None and rows.ndim == 2 and len(rows) > 1
        if is_by_position and max(whole.locate(edit.positions)) >= len(prompt.ids):
            raise CasebackError("An edit that reaches new tokens must be the same at each. Give one vector.")
    # A cache cannot serve edits that take values from another run, nor positions that longrope would move.
    stable = network.stable_length is None or len(prompt.ids) + count <= network.stable_length
    cacheable = (
        stable and not any(map(whole.donor, whole.edits)) and not adapters.takes_the_cache(network.module)
    )
    # A caller's hook is written for `transformers`' own `generate`, which uses the cache.
    cached = cacheable and (engine.executor == "fast" or hooks.has_foreign(network.module))
    logits = partial(_from_cache, engine, whole, {}) if cached else partial(_from_scratch, engine, whole)
    new: tuple[int, ...] = ()
    for _ in range(count):
        new = (*new, choose(logits(new)))
        yield new[-1]


@borrowing.borrowing
def _from_scratch(engine: Engine, whole: Trial, new: tuple[int, ...]) -> np.ndarray:
    length = len(whole.prompt.ids) + len(new)
    edits = []
    for edit in whole.edits:
        positions = whole.locate(edit.positions)
        if reached := [position for position in positions if position < length]:
            edits.append(edit if reached == positions else replace(edit, positions=reached))
    activated.invoke_by(engine.network.module, [whole.prompt.ids + new], [whole.prompt.ids], length)
    ((logits,),) = engine.run([Trial(whole.prompt, [Logits(None, length - 1)], edits, new)])
    return logits[0]


@borrowing.borrowing
def _from_cache(engine: Engine, whole: Trial, cache: dict, new: tuple[int, ...]) -> np.ndarray:
    """Only the tokens that the model's own `cache` lacks go through it."""
    network, ids = engine.network, whole.prompt.ids + new
    fresh = range(len(ids) - 1 if cache else 0, len(ids))

    def tap(site: Site, values: Tensor) -> None:
        for edit in (edit for edit in whole.edits if edit.site.whole == site):
            if rows := [
                position - fresh.start for position in whole.locate(edit.positions) if position in fresh
            ]:
                place = rows, network.columns(edit.site)
                values[place] = edited(edit, values[place], None)

    taps = {edit.site.whole: partial(tap, edit.site.whole) for edit in whole.edits}
    activated.invoke_by(network.module, [ids[fresh.start :]], [whole.prompt.ids], len(ids))
    logits = network.forward(ids[fresh.start :], [-1], dict(taps), cache)
    engine.progress(len(fresh))
    return finite(logits[0], "the output")

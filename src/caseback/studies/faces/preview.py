"""What a user's cycles must look like, and what a dry run shows of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from caseback.claims.plan import StudyPlan
from caseback.clocks import cycles, examples, schema
from caseback.store.setup import Setup
from caseback.studies.previews import Items, as_answer, listed, longest, shared_tokens, too_few

if TYPE_CHECKING:
    from caseback.network.tokens import Tokens

TABLES = {"cycles": dict[str, schema.Cycle]}


def check(plan: StudyPlan) -> None:
    """Refuse a malformed cycle. Leaks are left to the dry run, which lists them, and to the run."""
    schema.checked(plan.stimuli["cycles"])


def preview(tokens: Tokens, setup: Setup) -> Iterator[Items]:
    """For each format of each cycle, its values' tokens as answers, and the length of its longest prompt."""
    known, lines, leaks = schema.cycles_of(setup), cycles.lines(setup), examples.leaks(setup)
    for (name, index), own in lines.groupby(["cycle", "format"], sort=False):
        values = [as_answer(tokens, own.text.iloc[0], value) for value in known[name].spelt(index)]
        warnings = shared_tokens(values)
        if index == 0:
            warnings += too_few(len(values), ring=True)
            if leaked := [repr(leak.line) for leak in leaks if leak.cycle == name]:
                warnings.append(
                    f"Leak: examples give away test items, so a run is refused: {listed(leaked)}."
                )
        prompt = examples.Examples.of(setup, known, name, index).longest() + max(own.text, key=len)
        yield Items(f"{name}, format {index + 1}", values, warnings, longest(tokens, [prompt]))

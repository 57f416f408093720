"""What a user's cycles must look like, and what a dry run shows of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from caseback.claims.plan import StudyPlan
from caseback.clocks import cycles, schema
from caseback.store.setup import Setup
from caseback.studies.previews import (
    Items,
    as_answer,
    listed,
    longest,
    shared_tokens,
    too_few,
)

if TYPE_CHECKING:
    from caseback.network.tokens import Tokens

TABLES = {"cycles": dict[str, schema.Cycle]}


def check(plan: StudyPlan) -> None:
    """Leaks are left to the dry run, which lists them, and to the run, which refuses them."""
    schema.checked(plan.stimuli["cycles"])


def preview(tokens: Tokens, setup: Setup) -> Iterator[Items]:
    table, leaks = cycles.items(setup), cycles.leaks(setup)
    for name, cycle in schema.checked(setup.stimuli["cycles"]).items():
        for index in range(len(cycle.formats)):
            rows = table[(table.cycle == name) & (table.format == index)]
            values = [as_answer(tokens, rows.text.iloc[0], value) for value in cycle.spelt(index)]
            warnings = shared_tokens(values)
            if index == 0:
                warnings += too_few(len(values), ring=True)
                if lines := [repr(line) for leaking, line in leaks if leaking == name]:
                    warnings.append(
                        f"Leak: examples give away test items, so a run is refused: {listed(lines)}."
                    )
            yield Items(
                f"{name}, format {index + 1}", values, warnings, longest(tokens, [max(rows.text, key=len)])
            )

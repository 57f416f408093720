"""What a user's cycles must look like, and what a dry run shows of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from caseback.claims.plan import StudyPlan
from caseback.clocks import cycles, examples, schema
from caseback.clocks.units import too_few_wordings
from caseback.store.setup import Setup
from caseback.studies.previews import Items, Tokenised, as_answer, listed, longest, shared_tokens, too_few

if TYPE_CHECKING:
    from caseback.network.tokens import Tokens

TABLES = {"cycles": dict[str, schema.Cycle]}


def check(plan: StudyPlan) -> None:
    """Refuse a malformed cycle. Leaks are left to the dry run, which lists them, and to the run."""
    schema.checked(plan.stimuli["cycles"])


def check_before_run(setup: Setup) -> None:
    """Refuse examples that give away a test item."""
    examples.refuse_leaks(setup)


def preview(tokens: Tokens, setup: Setup) -> Iterator[Items]:
    """For each cycle, its values' tokens as answers, once for each way in which its formats split them."""
    lines, leaks = cycles.lines(setup), examples.leaks(setup)
    for name, cycle in schema.cycles_of(setup).items():
        asked = lines[lines.cycle == name]
        length = examples.longest_prompt(setup, asked, lambda text: longest(tokens, [text]))
        seen: list[list[Tokenised]] = []
        for index, text in asked.groupby("format").text.first().items():
            values = [as_answer(tokens, text, value) for value in cycle.spelt(index)]
            if values not in seen:
                warnings = shared_tokens(values)
                if not seen:
                    warnings += too_few(len(values), ring=True) + too_few_wordings(cycle)
                    warnings += _leaked([leak.line for leak in leaks if leak.cycle == name])
                seen.append(values)
                yield Items(f"{name}, format {index + 1}", values, warnings, length)


def _leaked(lines: list[str]) -> list[str]:
    if not lines:
        return []
    return [f"Leak: examples give away test items, so a run is refused: {listed(map(repr, lines))}."]

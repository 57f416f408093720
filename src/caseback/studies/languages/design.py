"""The prompts: each language's own cycles, asked about as the English ones are."""

from collections.abc import Iterable
from typing import Any

import pandas as pd

from caseback.clocks import cycles, schema
from caseback.errors import CasebackError
from caseback.inputs.checking import Table, checked
from caseback.store.setup import Setup


class Language(Table):
    """One entry of the table `languages`."""

    name: str
    cycle: str
    cycles: dict[str, Any]

    @property
    def values(self) -> list[str]:
        return self.cycles[self.cycle]["values"]


def languages(setup: Setup) -> dict[str, Language]:
    """By code. A malformed language is refused, and so is one whose examples give away a test item."""
    written = checked(dict[str, Language], setup.stimuli["languages"], "languages")
    for code, language in written.items():
        if language.cycle not in language.cycles:
            raise CasebackError(f"The language {code!r} lacks its cycle. Add cycles.{language.cycle} to it.")
        try:
            cycles.check(speaking(setup, language))
        except CasebackError as error:
            raise CasebackError(f"In the language {code!r}: {error}") from None
    return written


def speaking(setup: Setup, language: Language) -> Setup:
    """`setup` with this language's cycles in place of the English ones."""
    return Setup(setup.plan.model_copy(update={"stimuli": {"cycles": language.cycles}}))


def mismatch(setup: Setup, language: Language) -> str | None:
    """Why this language cannot be laid on an English circle, if it cannot."""
    english = schema.checked(setup.stimuli["cycles"]).get(language.cycle)
    if english is None:
        return f"The plan has no cycle {language.cycle!r} to compare {language.name} with."
    if len(english.values) != len(language.values):
        counts = f"{len(english.values)} values, and {len(language.values)} in {language.name}"
        return f"The cycle {language.cycle!r} has {counts}."
    return None


def items(setup: Setup, shifts: Iterable[int] | None = None) -> pd.DataFrame:
    """As `cycles.items`, with a column `language`."""
    tables = [
        table[table.cycle == language.cycle].assign(language=code)
        for code, language in languages(setup).items()
        if not mismatch(setup, language)
        for table in [cycles.items(speaking(setup, language), shifts)]
    ]
    return (
        pd.concat(tables, ignore_index=True)
        if tables
        else pd.DataFrame(columns=[*cycles.COLUMNS, "language"])
    )

"""The prompts: each language's own cycles, asked about as the English ones are."""

from collections.abc import Iterable

import pandas as pd

from caseback.clocks import cycles, examples, schema, screening
from caseback.errors import CasebackError
from caseback.inputs.checking import Table, checked
from caseback.store.setup import Setup

TWINS_WORDINGS = 2  # Its days share tokens with the English ones however they are asked about.


class Settings(screening.Screening):
    """plan.toml says what each is."""

    longest: int


class Language(Table):
    """One entry of the table `languages`."""

    name: str
    cycle: str
    cycles: dict[str, object]  # as written, so that `schema.checked` can refuse a faulty one by its name

    @property
    def asked(self) -> schema.Cycle:
        """The cycle that translates the English one."""
        return schema.checked(self.cycles)[self.cycle]

    @property
    def values(self) -> list[str]:
        """[value]: the translations of the English cycle's values."""
        return self.asked.values


def languages(setup: Setup) -> dict[str, Language]:
    """By code. A malformed language is refused, and so is one whose examples give away a test item."""
    written = checked(dict[str, Language], setup.stimuli["languages"], "languages")
    for code, language in written.items():
        if language.cycle not in language.cycles:
            raise CasebackError(f"The language {code!r} lacks its cycle. Add cycles.{language.cycle} to it.")
        try:
            examples.refuse_leaks(speaking(setup, language))
        except CasebackError as error:
            raise CasebackError(f"In the language {code!r}: {error}") from None
    return written


def speaking(setup: Setup, language: Language) -> Setup:
    """`setup` with this language's cycles in place of the English ones."""
    return Setup(setup.plan.model_copy(update={"stimuli": {"cycles": language.cycles}}))


def mismatch(setup: Setup, language: Language) -> str | None:
    """Why this language cannot be laid on an English circle, if it cannot."""
    english = schema.cycles_of(setup).get(language.cycle)
    if english is None:
        return f"The plan has no cycle {language.cycle!r} to compare {language.name} with."
    if len(english.values) != len(language.values):
        counts = f"{len(english.values)} values, and {len(language.values)} in {language.name}"
        return f"The cycle {language.cycle!r} has {counts}."
    return None


def comparable(setup: Setup) -> dict[str, Language]:
    """By code, the languages that can be laid on an English circle."""
    return {code: language for code, language in languages(setup).items() if not mismatch(setup, language)}


def lines(setup: Setup, language: Language, shifts: Iterable[int] | None = None) -> pd.DataFrame:
    """As `cycles.lines`, for the cycle that this language is asked about."""
    every = cycles.lines(speaking(setup, language), shifts)
    near = every["shift"].abs() <= setup.settings_as(Settings).longest
    return every[(every.cycle == language.cycle) & near]


def twins_lines(setup: Setup, language: Language) -> pd.DataFrame:
    """The plain `lines` that the twin reads."""
    plain = lines(setup, language, [0])
    return cycles.for_twin(screening.within(plain, screening.in_turn(plain)[:TWINS_WORDINGS]), TWINS_WORDINGS)


def items(setup: Setup, shifts: Iterable[int] | None = None) -> pd.DataFrame:
    """As `cycles.items`, with the column `language`."""
    tables = [
        cycles.with_examples(speaking(setup, language), lines(setup, language, shifts)).assign(language=code)
        for code, language in comparable(setup).items()
    ]
    if not tables:
        return pd.DataFrame(columns=[*cycles.COLUMNS, "language"])
    return pd.concat(tables, ignore_index=True)

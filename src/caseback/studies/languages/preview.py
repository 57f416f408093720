"""What a user's languages must look like, and what a dry run shows of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from caseback.claims.plan import StudyPlan
from caseback.clocks import schema
from caseback.inputs.checking import checked
from caseback.store.setup import Setup
from caseback.studies.languages import design
from caseback.studies.previews import (
    Items,
    as_answer,
    longest,
    shared_tokens,
)

if TYPE_CHECKING:
    from caseback.network.tokens import Tokens


def check(plan: StudyPlan) -> None:
    for code, language in checked(
        dict[str, design.Language], plan.stimuli["languages"], "languages.languages"
    ).items():
        checked(dict[str, schema.Cycle], language.cycles, f"languages.languages.{code}.cycles")
    design.languages(Setup(plan))


def preview(tokens: Tokens, setup: Setup) -> Iterator[Items]:
    table = design.items(setup, [0])
    for code, language in design.languages(setup).items():
        if mismatch := design.mismatch(setup, language):
            yield Items(code, [], [mismatch])
            continue
        rows = table[table.language == code]
        plain = rows[rows.format == 0].drop_duplicates("start")
        values = [as_answer(tokens, *asked) for asked in zip(plain.text, plain.answer, strict=True)]
        yield Items(code, values, shared_tokens(values), longest(tokens, [max(rows.text, key=len)]))

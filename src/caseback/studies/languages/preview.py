"""What a user's languages must look like, and what a dry run shows of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from caseback.claims.plan import StudyPlan
from caseback.clocks import schema, units
from caseback.clocks.examples import longest_prompt
from caseback.clocks.steps import PLAIN
from caseback.inputs.checking import checked
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.languages import design
from caseback.studies.previews import Items, as_answer, longest, shared_tokens

if TYPE_CHECKING:
    from caseback.network.tokens import Tokens


def check(plan: StudyPlan) -> None:
    """Refuse a language that is malformed, or whose examples give away a test item."""
    written = checked(dict[str, design.Language], plan.stimuli["languages"], "languages.languages")
    for code, language in written.items():
        checked(dict[str, schema.Cycle], language.cycles, f"languages.languages.{code}.cycles")
    design.languages(Setup(plan))


def best_case(setup: Setup) -> dict[str, dict[str, Estimate]]:
    """By claim and criterion, the estimate if every wording that is asked were answered, and landed."""
    settings, best = setup.settings_as(design.Settings), {}
    for code, language in design.comparable(setup).items():
        stated = min(settings.wordings, language.asked.wordings)
        for kind, count in (
            ("stated", stated),
            ("computed", min(stated, max(settings.further, settings.scouts))),
        ):
            best[f"languages.{kind}.{code}"] = {"landed": units.agreeing(units.share, count)}
    return best


def preview(tokens: Tokens, setup: Setup) -> Iterator[Items]:
    """For each language, its values' tokens as answers, and the length of its longest prompt."""
    for code, language in design.languages(setup).items():
        if mismatch := design.mismatch(setup, language):
            yield Items(code, [], [mismatch])
            continue
        lines, speaking = design.lines(setup, language), design.speaking(setup, language)
        form = language.asked.formats[0]  # A budget may not ask it, but must not change what is shown.
        values = [
            as_answer(tokens, form.question(value, form.wordings[PLAIN][0]), value)
            for value in language.asked.spelt(0)
        ]
        warnings = shared_tokens(values) + units.too_few_wordings(language.asked)
        length = longest_prompt(speaking, lines, lambda text: longest(tokens, [text]))
        yield Items(code, values, warnings, length)

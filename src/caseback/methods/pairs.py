"""Matched prompts: which position of one stands for which of the other."""

from collections.abc import Sequence
from dataclasses import dataclass

from caseback.errors import CasebackError
from caseback.model.model import Model
from caseback.model.reading import scoring
from caseback.network.tokens import Question, shared_length
from caseback.trials import Edit, Logits, Prompt, Result, Trial

ROLES = ("before", "subject", "subject end", "after", "last")


@dataclass(frozen=True)
class Pair:
    """Two prompts that differ in one span, the subject, and their answers.

    The span is inferred. Give `suffix`, the text after it, if both subjects may end in the same word.
    """

    source: str
    target: str
    source_answer: str
    target_answer: str
    suffix: str | None = None

    def __str__(self) -> str:
        return f"{self.source} → {self.target}"

    def reversed(self) -> "Pair":
        return Pair(self.target, self.source, self.target_answer, self.source_answer, self.suffix)


@dataclass(frozen=True)
class Aligned:
    """A pair in tokens. `counterpart` and `roles` are keyed by the target's positions."""

    source: Prompt
    target: Prompt
    answers: tuple[tuple[int, ...], tuple[int, ...]]
    counterpart: dict[int, int]
    roles: dict[int, str]

    def contrast(self, prompt: Prompt, edits: Sequence[Edit] = ()) -> list[Trial]:
        """The trials that `difference` turns into log p(source answer) − log p(target answer)."""
        first, second = self.answers
        if first[:-1] == second[:-1]:
            # Shared tokens and the normaliser cancel, which leaves two rows of the unembedding.
            last = len(prompt.ids) + len(first) - 2
            return [Trial(prompt, [Logits((first[-1], second[-1]), last)], edits, first[:-1])]
        return [scoring(Question(prompt, answer), edits) for answer in self.answers]


def difference(results: Sequence[Result]) -> float:
    if len(results) == 1:
        first, second = results[0][0][0]
        return float(first - second)
    return float(results[0][0].sum() - results[1][0].sum())


def align(model: Model, pair: Pair) -> Aligned:
    """Subjects of unequal length meet at their last token; their other tokens have no counterpart."""

    def question(text: str, answer: str) -> Question:
        spans = {"subject": (0, len(text) - len(pair.suffix))} if pair.suffix else None
        return model.tokens.question(text, answer, spans=spans)

    source, target = question(pair.source, pair.source_answer), question(pair.target, pair.target_answer)
    given, taken = source.prompt.ids, target.prompt.ids
    if given == taken:
        raise CasebackError(f"The pair's prompts are the same ({pair.source!r}), so a patch changes nothing.")
    if source.answer == target.answer:
        raise CasebackError(
            f"The pair {str(pair)!r} has one answer twice, so there is no difference to move."
        )
    shortest = min(len(given), len(taken))
    before = min(shared_length(given, taken), shortest - 1)
    after = min(shared_length(given[::-1], taken[::-1]), shortest - before - 1)
    if pair.suffix:
        after = min(after, len(taken) - target.prompt.spans["subject"].stop)
    end, shift = len(taken) - after - 1, len(given) - len(taken)
    roles = dict.fromkeys(range(before), "before")
    roles |= dict.fromkeys(range(before, end) if shift == 0 else (), "subject")
    roles |= {end: "subject end"} | dict.fromkeys(range(end + 1, len(taken)), "after")
    roles[len(taken) - 1] = "last"
    counterpart = {position: position + (shift if position >= end else 0) for position in roles}
    return Aligned(source.prompt, target.prompt, (source.answer, target.answer), counterpart, roles)


def aligned(model: Model, pairs: Pair | Sequence[Pair]) -> tuple[list[Pair], list[Aligned]]:
    given = [pairs] if isinstance(pairs, Pair) else list(pairs)
    if not given:
        raise CasebackError("There is nothing to measure: give at least one pair.")
    return given, [align(model, pair) for pair in given]

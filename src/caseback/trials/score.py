"""What a pair's prompts are scored by. It is data, so that trials and gradients can both compute it."""

from dataclasses import dataclass
from functools import cached_property

from caseback.errors import CasebackError

Ids = tuple[int, ...]


@dataclass(frozen=True)
class Score:
    """log p(any of the `source` answers) − log p(any of the `target` answers), in nats.

    Each answer is its token ids. No answer begins another of its side, so their probabilities add.
    """

    source: tuple[Ids, ...]
    target: tuple[Ids, ...]

    @cached_property
    def shared_lead(self) -> Ids | None:
        """What comes before the last token of every answer, if that is the same for all.

        Those tokens and the normaliser then cancel, so the logits of the last tokens give the score.
        """
        lead, *others = {answer[:-1] for answer in self.source + self.target}
        return None if others else lead

    @cached_property
    def leads(self) -> tuple[Ids, ...]:
        """The fewest continuations of a prompt in which every token of every answer is predicted."""
        wanted = dict.fromkeys(answer[:-1] for answer in self.source + self.target)
        within = {lead[:length] for lead in wanted for length in range(len(lead))}
        return tuple(lead for lead in wanted if lead not in within)

    def row(self, answer: Ids) -> int:
        """The index of one of the `leads` that predicts all of `answer`."""
        return next(row for row, lead in enumerate(self.leads) if lead[: len(answer) - 1] == answer[:-1])

    def at_fork(self) -> "Score":
        """The answers up to the first token in which they differ, less any that both sides then share."""
        every = self.source + self.target
        shortest = min(map(len, every))
        length = next((end for end in range(1, shortest) if len({a[:end] for a in every}) > 1), shortest)
        source, target = (dict.fromkeys(a[:length] for a in side) for side in (self.source, self.target))
        unshared = [a for a in source if a not in target], [a for a in target if a not in source]
        if not all(unshared):
            raise CasebackError(
                "The answers of a pair cannot be told apart by one token. Give answers that part sooner."
            )
        return Score(*map(tuple, unshared))

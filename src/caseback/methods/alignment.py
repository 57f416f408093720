"""Which spans of two prompts stand for each other, when they differ in several places."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf
from typing import NamedTuple

from caseback.network.tokens import Tokens
from caseback.trials.score import Ids

# What it costs to explain a difference. A span is usually replaced by another, perhaps a longer one, so a
# word with nothing opposite it is dear. That keeps "and" in step when "A and B" becomes "B and A".
_REPLACED, _LONGER, _INSERTED = 4, 2, 5


class Span(NamedTuple):
    """Positions in the source, and those in the target that stand for them."""

    source: range
    target: range
    role: str

    def in_step(self) -> Iterator[tuple[int, int]]:
        """Each position of the target that has a counterpart, with that counterpart."""
        if len(self.source) == len(self.target):
            yield from zip(self.target, self.source, strict=True)
        elif self.source and self.target:
            yield self.target[-1], self.source[-1]


def divided(tokens: Tokens, given: Ids, taken: Ids, whole: Span, ends_meet: bool) -> Iterator[Span]:
    """Cut the stretch from the first difference to the last at the whole words that both prompts share."""
    source_words, target_words = _words(tokens, given, whole.source), _words(tokens, taken, whole.target)
    if ends_meet:  # Kept out of the search, the last words stay in the last span.
        source_words, target_words = source_words[:-1], target_words[:-1]
    source_at, target_at = whole.source.start, whole.target.start
    for source_index, target_index in shared_words(
        [given[word.start : word.stop] for word in source_words],
        [taken[word.start : word.stop] for word in target_words],
    ):
        source, target = source_words[source_index], target_words[target_index]
        yield Span(range(source_at, source.start), range(target_at, target.start), "subject")
        yield Span(source, target, "between")
        source_at, target_at = source.stop, target.stop
    yield Span(range(source_at, whole.source.stop), range(target_at, whole.target.stop), "subject")


def _words(tokens: Tokens, ids: Ids, positions: range) -> list[range]:
    """The positions of each word. Two names that share a syllable's token share no word."""
    breaks = [at for at in positions[1:] if tokens.ends_word(tokens.label(ids[at - 1]), ids[at])]
    return [range(start, stop) for start, stop in pairwise([positions.start, *breaks, positions.stop])]


def shared_words(source: Sequence[object], target: Sequence[object]) -> list[tuple[int, int]]:
    """The indices (in `source`, in `target`) of the equal words that the cheapest alignment puts in step.

    This is an edit distance with a second table, as in Gotoh's algorithm. For the first i and j words,
    `best[i][j]` is the least cost, and `replacing[i][j]` the least of those that end in a replaced span.
    A replaced span begins with two words that differ, and ends with two that differ.
    """
    rows, columns = len(source) + 1, len(target) + 1
    best: list[list[float]] = [[_INSERTED * (i + j) for j in range(columns)] for i in range(rows)]
    replacing = [[inf] * columns for _ in range(rows)]
    for i in range(1, rows):
        for j in range(1, columns):
            replacing[i][j] = min(replacing[i - 1][j], replacing[i][j - 1]) + _LONGER
            inserting = min(best[i - 1][j], best[i][j - 1]) + _INSERTED
            if source[i - 1] == target[j - 1]:
                best[i][j] = min(best[i - 1][j - 1], inserting)
            else:
                replacing[i][j] = min(replacing[i][j], best[i - 1][j - 1] + _REPLACED)
                best[i][j] = min(replacing[i][j], inserting)

    # Walk back from the end, by the steps that gave each least cost.
    shared, in_span = [], False
    i, j = len(source), len(target)
    while i and j:
        equal = source[i - 1] == target[j - 1]
        if in_span or (not equal and best[i][j] == replacing[i][j]):
            in_span = equal or replacing[i][j] != best[i - 1][j - 1] + _REPLACED
            if not in_span:
                i, j = i - 1, j - 1
            elif replacing[i][j] == replacing[i - 1][j] + _LONGER:
                i -= 1
            else:
                j -= 1
        elif equal and best[i][j] == best[i - 1][j - 1]:
            i, j = i - 1, j - 1
            shared.append((i, j))
        elif best[i][j] == best[i - 1][j] + _INSERTED:
            i -= 1
        else:
            j -= 1
    return shared[::-1]

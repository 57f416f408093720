"""Which words two prompts share, when they differ in several places."""

from collections.abc import Sequence
from math import inf

# What it costs to explain a difference. A span is usually replaced by another, perhaps a longer one, so a
# word with nothing opposite it is dear. That keeps "and" in step when "A and B" becomes "B and A".
_REPLACED, _LONGER, _INSERTED = 4, 2, 5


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

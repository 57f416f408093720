"""The picture of a model's stack, with the studies' landmarks. templates/stack.html draws it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, groupby

from caseback.claims.findings import Finding
from caseback.studies.notes import Landmark

MOST_LANDMARKS = 12
_MOST_NAMED = 2  # heads or stretches of blocks that a label lists one by one

Span = tuple[int, int]


@dataclass(frozen=True)
class Mark:
    """A landmark as it is drawn. `spans` are its stretches in depths, and `lane` keeps it clear of others."""

    landmark: Landmark
    verdict: str
    place: str
    spans: list[Span]
    lane: int

    @property
    def pointed_at(self) -> float:
        """The depth at which its label's line starts."""
        return _middle(self.spans)

    @property
    def parts(self) -> str:
        """Each of its heads and MLPs, by name."""
        cells = _cells(self.landmark)
        return ", ".join(f"MLP {block}" if head is None else f"head {block}.{head}" for block, head in cells)

    def cells(self, drawn: Sequence["Mark"]) -> Iterator[tuple[int, int | None, int, int]]:
        """Each block and head (None for the MLP), with which of how many stripes there is this mark's.

        The marks that are `drawn` on one head share it, so that none hides another.
        """
        for cell in _cells(self.landmark):
            sharing = [mark is self for mark in drawn if cell in _cells(mark.landmark)]
            yield *cell, sharing.index(True), len(sharing)


def marks(landmarks: Iterable[Landmark], findings: Mapping[str, Finding]) -> list[Mark]:
    """From the top of the stack down. If there are too many, the studies take turns."""
    offered = [mark for mark in landmarks if findings[mark.claim].verdict != "untestable" and _levels(mark)]
    turns: Counter[str] = Counter()

    def turn(landmark: Landmark) -> int:
        turns[findings[landmark.claim].study] += 1
        return turns[findings[landmark.claim].study]

    kept = sorted(offered, key=turn)[:MOST_LANDMARKS]
    made: list[Mark] = []
    for landmark in sorted(kept, key=lambda mark: -_middle(_spans(mark))):
        spans = _spans(landmark)
        busy = {m.lane for m in made if m.spans[0][0] <= spans[-1][1] and spans[0][0] <= m.spans[-1][1]}
        lane = next(lane for lane in count() if lane not in busy)
        made.append(Mark(landmark, findings[landmark.claim].verdict, _place(landmark), spans, lane))
    return made


def check(landmark: Landmark, claims: Iterable[str], blocks: int, heads: int) -> None:
    """Raise if a study's landmark would point at nothing."""
    if landmark.claim not in claims:
        raise ValueError(f"The landmark {landmark.label!r} names {landmark.claim!r}, which is not a claim.")
    if landmark.axis != "block" and (len(landmark.heads) or len(landmark.mlps)):
        raise ValueError(f"The landmark {landmark.label!r} has heads or MLPs, so its axis must be blocks.")
    inside = all(low >= 0 and high <= blocks for low, high in _spans(landmark))
    if not inside or not all(0 <= head < heads for _, head in landmark.heads):
        raise ValueError(f"The landmark {landmark.label!r} lies outside the model.")


def _cells(landmark: Landmark) -> list[tuple[int, int | None]]:
    heads = [(block, head) for block, head in sorted(landmark.heads)]
    return [*heads, *((block, None) for block in sorted(landmark.mlps))]


def _levels(landmark: Landmark) -> list[int]:
    levels = (*landmark.at, *(block for block, _ in landmark.heads), *landmark.mlps)
    return sorted({int(level) for level in levels})


def _stretches(levels: Sequence[int]) -> list[Span]:
    """The first and last of each run of consecutive levels."""
    runs = [[level for _, level in run] for _, run in groupby(enumerate(levels), lambda at: at[1] - at[0])]
    return [(run[0], run[-1]) for run in runs]


def _spans(landmark: Landmark) -> list[Span]:
    """Block b reaches from depth b to depth b + 1."""
    return [(first, last + (landmark.axis == "block")) for first, last in _stretches(_levels(landmark))]


def _middle(spans: Sequence[Span]) -> float:
    return (spans[0][0] + spans[-1][1]) / 2


def _place(landmark: Landmark) -> str:
    levels, heads = _levels(landmark), sorted(landmark.heads)
    if 0 < len(heads) <= _MOST_NAMED and set(levels) == {block for block, _ in heads} and not landmark.mlps:
        return f"head{'s' * (len(heads) > 1)} " + " and ".join(f"{block}.{head}" for block, head in heads)
    stretches, plural = _stretches(levels), f"{landmark.axis}{'s' * (len(levels) > 1)}"
    if len(stretches) <= _MOST_NAMED:
        where = f"{plural} " + " and ".join(f"{a}" if a == b else f"{a}–{b}" for a, b in stretches)
    else:
        some = "" if len(heads) or len(landmark.mlps) else f"{len(levels)} of "
        where = f"{some}{plural} {levels[0]}–{levels[-1]}"
    counts = [(len(heads), "head"), (len(landmark.mlps), "MLP")]
    parts = " and ".join(f"{number} {noun}{'s' * (number > 1)}" for number, noun in counts if number)
    return f"{parts} in {where}" if parts else where

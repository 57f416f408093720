"""Putting pairs in batches, and fitting each batch into the memory that is free."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from caseback.engine.dispatch import HALVED, is_out_of_memory
from caseback.engine.footprint import MOST_STORED, ModelSizes, Work
from caseback.engine.rows import PairRows, TokenPair
from caseback.errors import CasebackError, Fallbacks
from caseback.network import borrowing, memory
from caseback.network.network import Network
from caseback.trials import Site

Found = TypeVar("Found")

PREFIX_SHARE = 8  # This many tokens of a prefix take the memory of one later token.


def batch_tokens(network: Network) -> int:
    """How many tokens go in a batch, where there is room."""
    return _sizes(network).batch_tokens(network.device.type == "cpu")


def batches(network: Network, pairs: Sequence[TokenPair], tokens: int | None = None) -> Iterator[PairRows]:
    """Batches of about `tokens` each, made lazily. Pairs that start and end alike go together."""
    tokens, stable = tokens or batch_tokens(network), network.stable_length

    def lengths(pair: TokenPair) -> tuple[int, int] | None:
        """Past its stable length, longrope moves every position, so padding would change the result."""
        return (len(pair.source), pair.longest) if stable and pair.longest > stable else None

    pairs = [pair._replace(start=0) if lengths(pair) else pair for pair in pairs]
    batch: dict[int, TokenPair] = {}
    for index in sorted(range(len(pairs)), key=lambda i: (pairs[i].start, pairs[i].longest)):
        pair, held = pairs[index], list(batch.values())
        if held and (_load([*held, pair]) > tokens or lengths(pair) != lengths(held[0])):
            yield PairRows(network, batch)
            batch = {}
        batch[index] = pair
    if batch:
        yield PairRows(network, batch)


class Room:
    """Half of the memory that is free now, for one kind of `work`.

    A batch that would take more has its blocks recomputed and, if that is not enough, is split. Should memory
    run out all the same, the room is halved.
    """

    def __init__(self, network: Network, work: Work, fallbacks: Fallbacks) -> None:
        self.network, self.work, self.fallbacks = network, work, fallbacks
        self.free = memory.free_beside(network.module)
        self.bytes = self.free / 2

    def require(self, pairs: Iterable[TokenPair]) -> None:
        """Refuse, before any is run, a pair that cannot fit by itself."""
        for pair in pairs:
            if (needed := self._needs([pair], recomputed=True)) > self.free:
                raise _too_large(
                    pair, f"would take {needed / 1e9:.1f} GB where {self.free / 1e9:.1f} are free"
                )

    def results(
        self, measure: Callable[[PairRows], Found], rows: PairRows
    ) -> Iterator[tuple[PairRows, Found]]:
        """The parts into which `rows` had to be split, in order, each with what `measure` gave for it."""
        while len(rows.pairs) == 1 or self._needs(rows.pairs, recomputed=True) <= self.bytes:
            if found := self._attempt(measure, rows):
                yield rows, found.pop()
                return
        for half in rows.halves():
            yield from self.results(measure, half)

    @borrowing.borrowing
    def _attempt(self, measure: Callable[[PairRows], Found], rows: PairRows) -> list[Found]:
        """The one result, or none if memory ran out."""
        most_stored = min(self.bytes, MOST_STORED) if self.network.device.type == "cpu" else self.bytes
        if recomputed := self._needs(rows.pairs, recomputed=False) > most_stored:
            self.network.recompute_blocks()
        try:
            return [measure(rows)]
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            if recomputed and len(rows.pairs) == 1:
                raise _too_large(rows.pairs[0], "does not fit in memory beside the model") from error
        self.bytes = self._needs(rows.pairs, recomputed) / 2
        self.fallbacks.note(HALVED)
        return []

    def _needs(self, pairs: Sequence[TokenPair], recomputed: bool) -> float:
        return _load(pairs) * _sizes(self.network).token_bytes(self.work, recomputed)


def _sizes(network: Network) -> ModelSizes:
    return ModelSizes(network.depth, network.units("head"), network.width(Site("state", 0)))


def _load(pairs: Sequence[TokenPair]) -> float:
    """In tokens, with padding."""
    start, end = min(pair.start for pair in pairs), max(pair.longest for pair in pairs)
    return sum(len(pair.score.leads) for pair in pairs) * (end - start + start / PREFIX_SHARE)


def _too_large(pair: TokenPair, cause: str) -> CasebackError:
    tokens = (pair.longest - pair.start) * len(pair.score.leads)
    return CasebackError(
        f"One pair has {tokens:,} tokens from its first difference on, and {cause}. Shorten it, free some "
        "memory, load the model in bfloat16, or use caseback.patch."
    )

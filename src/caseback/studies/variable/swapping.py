"""Swaps of a subspace at one place, made with ordinary trials."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from caseback.methods.pairs import Aligned
from caseback.model.model import Model
from caseback.store.parts import Parts
from caseback.studies.variable.design import SwapPlace
from caseback.tasks.spans import spans
from caseback.tasks.targets import Targets
from caseback.trials import Activation, Add, Edit, Site, Trial


@dataclass(frozen=True)
class Swapping:
    """Pairs, each with its `positions` in the span and its states [position, width] there.

    A pair that lacks the span has no positions, and no swap changes it.
    """

    model: Model
    site: Site
    matches: list[Aligned]
    positions: list[list[int]]
    sources: list[np.ndarray]
    targets: list[np.ndarray]
    parts: Parts

    @classmethod
    def at(cls, model: Model, matches: list[Aligned], place: SwapPlace, parts: Parts) -> "Swapping":
        """Reads the states of `matches` at `place`."""
        site, positions = Site("state", place.depth), [spans(match).get(place.span, []) for match in matches]
        reads = [Activation(site, slice(None))]
        results = model.run(
            Trial(prompt, reads) for match in matches for prompt in (match.source, match.target)
        )
        sources, targets = [], []
        for match, pair_positions in zip(matches, positions, strict=True):
            (source,), (target,) = next(results), next(results)
            sources.append(source[[match.counterpart[position] for position in pair_positions]].astype(float))
            targets.append(target[pair_positions].astype(float))
        return cls(model, site, matches, positions, sources, targets, parts)

    @property
    def differences(self) -> list[np.ndarray]:
        """For each pair, the source's states less the target's."""
        return [source - target for source, target in zip(self.sources, self.targets, strict=True)]

    def among(self, kept: np.ndarray) -> "Swapping":
        """The pairs that `kept` [pair] marks."""
        return replace(
            self,
            matches=list(compress(self.matches, kept)),
            positions=list(compress(self.positions, kept)),
            sources=list(compress(self.sources, kept)),
            targets=list(compress(self.targets, kept)),
        )

    def scores(self, bases: Sequence[np.ndarray], like: np.ndarray | None = None) -> np.ndarray:
        """[pair, basis]: the score when the target takes the source's coordinates in each of `bases`.

        Each is [width, rank] and orthonormal. With `like`, a move is as long as it would be in that basis.
        """

        def move(difference: np.ndarray, basis: np.ndarray) -> np.ndarray:
            coordinates = difference @ basis
            if like is not None:
                wanted, length = (
                    np.linalg.norm(difference @ b, axis=1, keepdims=True) for b in (like, basis)
                )
                coordinates *= np.divide(wanted, length, out=np.zeros_like(length), where=length > 0)
            return coordinates @ basis.T

        return self.moved(lambda difference: [move(difference, basis) for basis in bases])

    def moved(self, moves: Callable[[np.ndarray], Iterable[np.ndarray]]) -> np.ndarray:
        """[pair, move]: the score after each move [position, width]. `moves` takes a pair's difference."""

        def runs(pair: int) -> Iterator[list[Edit]]:
            for move in moves(self.sources[pair] - self.targets[pair]):
                yield [Add(self.site, self.positions[pair], move)] if self.positions[pair] else []

        return Targets(self.model, self.matches, self.parts).scores(runs)

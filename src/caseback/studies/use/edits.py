"""The edits of the last token's state that push an answer k steps round its cycle, and their controls."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from caseback.clocks.face import Face
from caseback.maths import circles
from caseback.trials import Add, Edit, SetCoordinates, Site, Subspace


@dataclass(frozen=True)
class Push:
    """What one trial asks of one unedited prompt."""

    state: np.ndarray  # [depth, width]
    centred: np.ndarray  # the same, less its template's mean
    answer: int
    k: int


@dataclass(frozen=True)
class Editor:
    """Every control is a fresh draw, so that trials on different start values are independent."""

    face: Face
    rng: np.random.Generator

    def edits(self, kind: str, push: Push, depth: int) -> tuple[list[Edit], float]:
        """The edits of a kind in `design.EDITS`, and the norm of the change that they make at `depth`."""
        if not kind.startswith("held"):
            change = self.change(kind, push, depth)
            return [Add(Site("state", depth), -1, change.astype(np.float32))], float(np.linalg.norm(change))
        # Coordinates are set, and not added to, so that holding a rotation does not repeat it.
        other = self._random(2) if kind == "held matched" else None
        edits: list[Edit] = []
        for level in (level for level in self.face.depths if level >= depth):
            plane, change = self.planes[level], self.change("circle", push, level)
            if other is not None:
                plane, change = other, _resized(self._rotation(other, push, level), change)
            wanted = plane.coordinates(push.state[level] + change)
            edits.append(SetCoordinates(Site("state", level), -1, plane, wanted))
        return edits, float(np.linalg.norm(self.change("circle", push, depth)))

    def change(self, kind: str, push: Push, depth: int) -> np.ndarray:
        """[width]: what an edit at one depth adds to the state."""
        means = self.face.means[depth]
        gap = means[(push.answer + push.k) % len(means)] - push.centred[depth]
        match kind.split():
            case ["span"]:
                return _within(self.spans[depth], gap)
            case ["rest"]:
                return _within(self.spans[depth], gap) - _within(self.planes[depth], gap)
            case ["circle"]:
                return self._rotation(self.planes[depth], push, depth)
            case ["span", "random"]:
                return _within(self._random(len(means) - 1), gap)
            case ["circle", "random"]:
                return self._rotation(self._random(2), push, depth)
            case ["circle", "shuffled"]:
                plane = Subspace(circles.plane(means[circles.another_ring(len(means), self.rng)]))
                return _resized(self._rotation(plane, push, depth), self.change("circle", push, depth))
            case [real, "matched"]:
                return _resized(self.change(f"{real} random", push, depth), self.change(real, push, depth))
        raise ValueError(f"There is no edit {kind!r}.")

    @cached_property
    def spans(self) -> dict[int, Subspace]:
        return {depth: Subspace(self.face.means[depth].T) for depth in self.face.depths}

    @cached_property
    def planes(self) -> dict[int, Subspace]:
        return {depth: Subspace(circles.plane(self.face.means[depth])) for depth in self.face.depths}

    def _rotation(self, plane: Subspace, push: Push, depth: int) -> np.ndarray:
        point = complex(*plane.coordinates(push.centred[depth]))
        change = point * np.exp(2j * np.pi * push.k / self.face.means.shape[1]) - point
        return plane.basis @ [change.real, change.imag]

    def _random(self, size: int) -> Subspace:
        return Subspace(np.linalg.qr(self.rng.standard_normal((self.face.means.shape[2], size)))[0])


def _within(subspace: Subspace, vector: np.ndarray) -> np.ndarray:
    return subspace.basis @ subspace.coordinates(vector)


def _resized(vector: np.ndarray, like: np.ndarray) -> np.ndarray:
    size = np.linalg.norm(vector)
    return vector * np.linalg.norm(like) / size if size else vector

"""The edits of the last token's state that push an answer k steps round its cycle, and their controls."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from caseback.clocks.face import Face
from caseback.maths import circles
from caseback.studies.use.kinds import EditKind
from caseback.trials import Add, Edit, Rotate, Site, Subspace


@dataclass(frozen=True)
class Push:
    """What one trial asks of one unedited prompt: that its `answer`, a value's index, move `k` steps on."""

    centred: np.ndarray  # [depth, width]: its state without the wording, within the span
    answer: int
    k: int
    planes: tuple[int, ...] = ()  # the harmonics to rotate, from 1


@dataclass(frozen=True)
class Edited:
    """One trial's edits, and the norm of the change that they make at their first depth."""

    edits: list[Edit]
    size: float


@dataclass(frozen=True)
class Editor:
    """Makes the edits on one face. Every control is a fresh draw, so that trials are independent."""

    face: Face
    rng: np.random.Generator

    def edited(self, kind: EditKind, push: Push, depth: int) -> Edited:
        """The edit of this kind at `depth` or, if it is held, from there on."""
        if kind.move == "held":
            return self._held(push, depth, in_random_plane=kind.control is not None)
        change = self.change(kind, push, depth)
        return Edited([_added(change, depth)], float(np.linalg.norm(change)))

    def change(self, kind: EditKind, push: Push, depth: int) -> np.ndarray:
        """[width]: what an edit at one depth adds to the state."""
        means = self.face.means[depth]
        if kind.move == "planes":
            real = self._rotation_of(push.planes, push, depth)
            return _resized(self._in_part_of_span(push, depth), like=real) if kind.control else real
        if kind.move == "rest":
            return self._swap(self.spans[depth], push, depth) - self._swap(self.planes[depth], push, depth)
        if kind.move == "span":
            move, subspace, dimensions = self._swap, self.spans[depth], len(means) - 1
        else:
            move, subspace, dimensions = self._rotation, self.planes[depth], 2
        real = move(subspace, push, depth)
        if kind.control is None:
            return real
        if kind.control == "shuffled":
            elsewhere = Subspace(circles.plane(means[circles.another_ring(len(means), self.rng)]))
        else:
            elsewhere = self._random(dimensions)
        imitation = move(elsewhere, push, depth)
        return imitation if kind.control == "random" else _resized(imitation, like=real)

    @cached_property
    def spans(self) -> dict[int, Subspace]:
        """By depth: every direction in which the values' means differ."""
        return {depth: Subspace(self.face.means[depth].T) for depth in self.face.depths}

    @cached_property
    def planes(self) -> dict[int, Subspace]:
        """By depth: the plane of the circle."""
        return {depth: Subspace(circles.plane(self.face.means[depth])) for depth in self.face.depths}

    @cached_property
    def harmonics(self) -> dict[int, Subspace]:
        """By depth: the span again, with two coordinates for each Fourier plane.

        The planes need not be at right angles, so they are read together. Rotating all of them then takes
        each value's mean exactly to another's.
        """
        planes = {depth: circles.harmonics(self.face.means[depth]) for depth in self.face.depths}
        return {depth: Subspace(basis.reshape(len(basis), -1)) for depth, basis in planes.items()}

    @cached_property
    def _axes(self) -> dict[int, np.ndarray]:
        """By depth, [width, count − 1]: the span again, at right angles."""
        axes = np.linalg.svd(self.face.means, full_matrices=False).Vh[:, : self.face.count - 1]
        return {depth: axes[depth].T for depth in self.face.depths}

    def _rotation_of(self, planes: Sequence[int], push: Push, depth: int) -> np.ndarray:
        """[width]: what turns these Fourier planes by k steps. Harmonic h goes round h times as fast."""
        span = self.harmonics[depth]
        points = span.coordinates(push.centred[depth]).reshape(-1, 2) @ [1, 1j]
        speeds = np.array([h if h in planes else 0 for h in range(1, len(points) + 1)])
        change = points * np.exp(2j * np.pi * speeds * push.k / self.face.count) - points
        return span.basis @ np.column_stack([change.real, change.imag]).ravel()

    def _in_part_of_span(self, push: Push, depth: int) -> np.ndarray:
        """[width]: the part of all the planes' rotation that lies in a random subspace of the span.

        It has as many dimensions as the push's own planes, and points to the target as they do. So to beat
        it, those planes must matter more than others, and not merely carry half of the push.
        """
        count = self.face.count
        span = self._axes[depth]
        dimensions = sum(1 if 2 * harmonic == count else 2 for harmonic in push.planes)
        part = span @ np.linalg.qr(self.rng.standard_normal((span.shape[1], dimensions))).Q
        return part @ (part.T @ self._rotation_of(range(1, count), push, depth))

    def _held(self, push: Push, depth: int, in_random_plane: bool) -> Edited:
        """Each depth first gets the unedited run's coordinates back, so that the rotations do not add up."""
        elsewhere = self._random(2) if in_random_plane else None
        edits: list[Edit] = []
        for level in self.face.depths[self.face.depths.index(depth) :]:
            plane = self.planes[level]
            change = self._rotation(plane, push, level)
            if elsewhere is not None:
                plane = elsewhere
                change = _resized(self._rotation(elsewhere, push, level), like=change)
            edits += [Rotate(Site("state", level), -1, plane, 0), _added(change, level)]
        return Edited(edits, float(np.linalg.norm(self._rotation(self.planes[depth], push, depth))))

    def _swap(self, subspace: Subspace, push: Push, depth: int) -> np.ndarray:
        """[width]: what gives the state its target's mean coordinates in `subspace`."""
        target = self.face.means[depth, (push.answer + push.k) % self.face.count]
        return subspace.basis @ subspace.coordinates(target - push.centred[depth])

    def _rotation(self, subspace: Subspace, push: Push, depth: int) -> np.ndarray:
        """[width]: what turns the state's coordinates in the plane `subspace` by k steps."""
        point = complex(*subspace.coordinates(push.centred[depth]))
        change = point * np.exp(2j * np.pi * push.k / self.face.count) - point
        return subspace.basis @ [change.real, change.imag]

    def _random(self, dimensions: int) -> Subspace:
        width = self.face.means.shape[-1]
        return Subspace(np.linalg.qr(self.rng.standard_normal((width, dimensions))).Q)


def _added(change: np.ndarray, depth: int) -> Add:
    return Add(Site("state", depth), -1, change.astype(np.float32))


def _resized(vector: np.ndarray, like: np.ndarray) -> np.ndarray:
    size = np.linalg.norm(vector)
    return vector * np.linalg.norm(like) / size if size else vector

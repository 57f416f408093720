"""Shards: as many of a capture's parts as take about half a minute. They are saved, or sent, together."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from caseback.store.parts import Parts, Work

SHARD_SECONDS = 30.0


class Saving(Parts):
    """Makes the parts that are not `done`, and hands them to `save` a shard at a time."""

    def __init__(self, done: Mapping[str, bytes], save: Callable[[dict[str, bytes]], None]) -> None:
        super().__init__()
        self._done, self._save, self._stages = done, save, 0
        self._unsaved: dict[str, bytes] = {}
        self._last_saved = time.monotonic()

    def stage(self, parts: Iterable[Work]) -> list[bytes]:
        """The bytes of each part."""
        self._stages += 1
        made = []
        for index, make in enumerate(parts):
            if (name := _name(self._stages, index)) in self._done:
                made.append(self._done[name])
                continue
            made.append(make())
            self._unsaved[name] = made[-1]
            if time.monotonic() - self._last_saved >= SHARD_SECONDS:
                self.flush()
        return made

    def flush(self) -> None:
        """Save the parts of the shard in hand."""
        self._save(self._unsaved)
        self._unsaved, self._last_saved = {}, time.monotonic()


@dataclass(frozen=True)
class Unfinished:
    """What came of a worker's shard, if the capture is not whole yet."""

    made: dict[str, bytes]
    left: list[list[str]]  # shards for other workers to take, each as the names of its parts


class OutOfTime(BaseException):
    """Leaves a study's `capture`. It is no Exception, so that the study's own handlers let it through."""

    def __init__(self, unfinished: Unfinished) -> None:
        self.unfinished = unfinished


class OneShard(Parts):
    """Makes the parts that are `wanted` or, if none is named, the first that are not `done` for a shard."""

    def __init__(self, done: Mapping[str, bytes], wanted: Sequence[str], seconds: float) -> None:
        super().__init__()
        self._parts, self._wanted, self._seconds = dict(done), wanted, seconds
        self._made: dict[str, bytes] = {}
        self._stages, self._spent = 0, 0.0

    def stage(self, parts: Iterable[Work]) -> list[bytes]:
        """The bytes of each part. Raises `OutOfTime` if any is left for another shard."""
        self._stages += 1
        names, made_before = [], len(self._made)
        for index, make in enumerate(parts):
            names.append(name := _name(self._stages, index))
            if name not in self._parts and self._takes(name):
                started = time.monotonic()
                self._parts[name] = self._made[name] = make()
                self._spent += time.monotonic() - started
        if left := [name for name in names if name not in self._parts]:
            # As many to a shard as there was time for here. A shard that was named its parts hands on none.
            size = 0 if self._wanted else len(self._made) - made_before
            shards = [left[first : first + size] for first in range(0, len(left), size)] if size else []
            raise OutOfTime(Unfinished(self._made, shards))
        return [self._parts[name] for name in names]

    def _takes(self, name: str) -> bool:
        return name in self._wanted if self._wanted else self._spent <= self._seconds


def _name(stage: int, index: int) -> str:
    return f"{stage}-{index}"

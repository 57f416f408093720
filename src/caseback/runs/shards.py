"""A shard: as many of a capture's parts as take about half a minute. They are saved, or sent, together."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from caseback.store.parts import Parts

SHARD_SECONDS = 30.0


@dataclass(frozen=True)
class Shard:
    """What came of some work on a capture. The last one has the `whole` capture, or why there is none."""

    parts: dict[str, bytes] = field(default_factory=dict)
    fallbacks: list[str] = field(default_factory=list)  # beyond those in the model's record
    left: Sequence[Sequence[str]] = ()  # shards for other workers to take, each as the names of its parts
    whole: bytes | None = None
    unsupported: str | None = None  # the model lacks a part
    failed: str | None = None

    @property
    def is_last(self) -> bool:
        """Whether there is no more to do for its capture."""
        return (self.whole, self.unsupported, self.failed) != (None, None, None)


class OutOfTime(BaseException):
    """Leaves a study's `capture`, with the shards that are left. The study's own handlers let it through."""


class Sharded(Parts):
    """Makes the parts that are `wanted` or, if none is named, the first that are not `done`, for `seconds`.

    It then stops, unless it can `save` them and go on.
    """

    def __init__(
        self,
        done: Mapping[str, bytes],
        wanted: Sequence[str],
        seconds: float,
        save: Callable[[], None] | None,
    ) -> None:
        super().__init__()
        self._parts, self._wanted, self._seconds, self._save = dict(done), wanted, seconds, save
        self._new: dict[str, bytes] = {}
        self._spent = 0.0

    def take(self) -> dict[str, bytes]:
        """The parts that have been made since this was last called."""
        taken, self._new, self._spent = self._new, {}, 0.0
        return taken

    def made(self, parts: Iterable[tuple[str, Callable[[], bytes]]]) -> list[bytes]:
        """The bytes of each part. Raises `OutOfTime` if any is left for another shard."""
        names, made_before = [], len(self._new)
        for name, make in parts:
            names.append(name)
            is_wanted = name in self._wanted if self._wanted else self._spent <= self._seconds
            if is_wanted and name not in self._parts:
                started = time.perf_counter()
                self._parts[name] = self._new[name] = make()
                self._spent += time.perf_counter() - started
                if self._save and self._spent > self._seconds:
                    self._save()
        if left := [name for name in names if name not in self._parts]:
            # As many to a shard as there was time for here. A shard that was named its parts hands on none.
            size = 0 if self._wanted else len(self._new) - made_before
            raise OutOfTime(
                [left[first : first + size] for first in range(0, len(left), size)] if size else []
            )
        return [self._parts.pop(name) for name in names]

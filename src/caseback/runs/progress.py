"""The progress of a run. It counts tokens through the whole stack, against each study's own estimate."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from caseback.formats import printable
from caseback.model import progress

log = logging.getLogger("caseback")  # Whatever may take a while says here that it has begun.


class Meter:
    """A bar, and a line for each capture. `costs` are by capture, in tokens, and are 0 if unknown."""

    def __init__(self, costs: dict[str, float], shown: bool) -> None:
        self.to_come = dict(costs)
        self._unknown = {name for name, cost in costs.items() if not cost}
        self._spent, self._started, self._shown = 0.0, time.monotonic(), shown

    @contextmanager
    def showing(self) -> Iterator[None]:
        """Show the bar meanwhile. It makes way for warnings."""
        usual = warnings.showwarning

        def show(*warning: Any, **where: Any) -> None:
            with self._bar.external_write_mode():
                usual(*warning, **where)

        with progress.bar("tokens", shown=self._shown, unit_scale=True) as self._bar:
            warnings.showwarning = show
            try:
                yield
            finally:
                warnings.showwarning = usual

    def count(self, name: str, tokens: float) -> None:
        """Count `tokens` towards the capture `name`. Several may be under way at once."""
        self._spent, self.to_come[name] = self._spent + tokens, max(self.to_come[name] - tokens, 0)
        progress.expect(
            self._bar, None if name in self._unknown else self._spent + sum(self.to_come.values())
        )
        self._bar.set_description(printable(name), refresh=False)
        self._bar.update(tokens)

    def finish(self, name: str, outcome: str) -> None:
        """A line for each capture, which also serves logs, where no bar is drawn."""
        was_expected = self.to_come.pop(name, None) is not None
        to_come, is_known = sum(self.to_come.values()), self._unknown.isdisjoint(self.to_come)
        notes = []
        if was_expected and self._spent and is_known:
            notes.append(f"{self._spent / (self._spent + to_come):.0%}")
        if self._spent and to_come:
            seconds = (time.monotonic() - self._started) * to_come / self._spent
            notes.append(f"{'about' if is_known else 'at least'} {progress.duration(seconds)} left")
        say(f"{name}: {outcome} ({', '.join(notes)})" if notes else f"{name}: {outcome}", self._shown)


class _Narrator(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage(), shown=True)


@contextmanager
def narrating(shown: bool) -> Iterator[None]:
    """Print what is said to `log`, if progress is `shown`."""
    narrator, level, passed_on = _Narrator(), log.level, log.propagate
    if shown:
        log.addHandler(narrator)
        log.setLevel(logging.INFO)
        log.propagate = False  # A program's own logging would print each line again.
    try:
        yield
    finally:
        log.removeHandler(narrator)
        log.setLevel(level)
        log.propagate = passed_on


def say(line: str, shown: bool) -> None:
    """Print a line above any bar, if progress is `shown`."""
    if shown:
        progress.write(printable(line))

"""The progress bar of a run. It counts tokens through the whole stack, against each study's own estimate."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from caseback.formats import printable

log = logging.getLogger("caseback")  # Whatever may take a while says here that it has begun.


class Meter:
    """A bar, and a line for each capture. `costs` are by capture, in tokens through the whole stack."""

    def __init__(self, costs: dict[str, float], shown: bool) -> None:
        self.costs = dict(costs)  # of what is still to come
        self.done = self.within = 0.0
        self.current = self.left = ""
        self.started = time.monotonic()
        self.console = _console(shown)
        columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn()
        left = TextColumn("{task.fields[left]}")
        self.bar = Progress(*columns, TimeElapsedColumn(), left, console=self.console, disable=not shown)
        self.task = self.bar.add_task("", total=1, left="")

    @contextmanager
    def capturing(self, name: str) -> Iterator[None]:
        """Count what is done here towards the capture `name`."""
        self.current, self.within = name, 0.0
        self.advance(0)
        try:
            yield
        finally:
            self.done += self.within
            self.within = 0.0
            self.finish(name)

    def count_towards(self, name: str, tokens: float) -> None:
        """Count a worker's shard. Several captures may be under way at once."""
        self.current, self.costs[name] = name, max(self.costs[name] - tokens, 0)
        self.done += tokens
        self.advance(0)

    def finish(self, name: str) -> None:
        """Expect no more of the capture `name`."""
        del self.costs[name]
        self.advance(0)

    def advance(self, tokens: float) -> None:
        """Count `tokens` more, and estimate the time that is left."""
        self.within += tokens
        spent = self.done + self.within
        to_come = sum(self.costs.values()) - min(self.within, self.costs.get(self.current, 0))
        elapsed = time.monotonic() - self.started
        self.left = f"about {_duration(elapsed * to_come / spent)} left" if spent and self.costs else ""
        share = spent / (spent + to_come) if spent else float(not self.costs)
        self.bar.update(self.task, completed=share, description=self.current, left=self.left)

    def say(self, name: str, what: str) -> None:
        """A line for each capture, which also serves logs, where a bar cannot move."""
        self.console.print(f"{name}: {what}{f' ({self.left})' if self.left else ''}", soft_wrap=True)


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
    """Print a line on standard error, if progress is `shown`."""
    _console(shown).print(printable(line), soft_wrap=True)


def is_watched() -> bool:
    """Whether progress goes to a terminal or a notebook, and not to a file."""
    console = _console(shown=True)
    return console.is_terminal or console.is_jupyter


def _console(shown: bool) -> Console:
    return Console(stderr=True, quiet=not shown, highlight=False, markup=False, emoji=False)


def _duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{max(seconds, 1):.0f} s"

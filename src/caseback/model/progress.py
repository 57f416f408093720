"""The progress of long work, for someone who is watching. Runs and methods share it."""

import sys
import threading
from collections.abc import Iterable, Iterator
from traceback import walk_stack
from types import FrameType
from typing import Any, TextIO, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")
DELAY = 2.0  # seconds. A call that ends sooner shows nothing.
_BAR = "{l_bar}{bar}| {n_fmt}/{total_fmt} {unit} in {elapsed}, {remaining} left"
_COUNT = "{desc}{n_fmt} {unit} in {elapsed}"


class _Loop(threading.local):
    """The last loop that this thread showed: its line, and the frame of the function that runs it."""

    bar: Any = None
    frame: FrameType | None = None

    def is_running(self) -> bool:
        """A notebook keeps the traceback of an interrupted loop, which is then neither running nor closed."""
        return self.bar is not None and any(frame is self.frame for frame, _ in walk_stack(sys._getframe()))


_loop = _Loop()


def tracked(items: Iterable[Item], unit: str, total: int | None, is_loop: bool) -> Iterator[Item]:
    """`items`, counted on a line that is wiped at the end. A loop's line stands for all that runs in it."""
    if _loop.is_running():
        outer = _loop.bar
        for item in items:
            outer.update(0)  # Its clock goes on.
            yield item
        return
    with bar(unit, total, delay=DELAY) as line:
        if is_loop:
            _loop.bar, _loop.frame = line, sys._getframe(1)
        try:
            for item in items:
                yield item
                line.update()
        finally:
            if _loop.bar is line:
                _loop.bar = _loop.frame = None


def bar(unit: str, total: float | None = None, shown: bool = True, **options: Any) -> tqdm:
    """A line that counts in `unit`, and is wiped at the end. It is drawn only for someone who is watching."""
    # Results come a batch at a time, so only the mean rate since the start says how long is left.
    options |= {"miniters": 0, "smoothing": 0, "leave": False, "position": 0, "file": screen()}
    return tqdm(
        total=total, unit=unit, bar_format=_format(total), disable=not (shown and screen()), **options
    )


def expect(line: tqdm, total: float | None) -> None:
    """Give a bar another total. With none, it only counts."""
    line.total, line.bar_format = total, _format(total)


def write(text: str) -> None:
    """Print a line above any bar."""
    tqdm.write(text, file=screen() or sys.stderr)


def duration(seconds: float) -> str:
    """Roughly, in hours, minutes or seconds."""
    for unit, size in (("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def _format(total: float | None) -> str:
    return _BAR if total else _COUNT


def screen() -> TextIO | None:
    """Where someone would see a line being redrawn. A notebook shows standard error as if it were a fault."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    if hasattr(shell, "kernel"):
        return sys.stdout
    return sys.stderr if sys.stderr and sys.stderr.isatty() else None

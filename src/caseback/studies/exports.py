"""The files that a study offers to `caseback export`, beyond its figures and rows.

A study's optional module `exports` has a function `exports(analysis)` that returns a `File` for each name.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class File:
    """`suffix` names the format, as in "json". `content` is called only when the file is written.

    It gives the bytes, whole or in pieces. A `refusal` says why this run has no such file, and what to do.
    `controls` names the keywords of `content` that `--choose` may set. Their values come as they were typed.
    """

    suffix: str
    content: Callable[..., bytes | Iterable[bytes]]
    refusal: str | None = None
    controls: Sequence[str] = ()

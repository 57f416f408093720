"""What a study's reader makes of a user's file."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from caseback.claims.plan import LeftOut


@dataclass(frozen=True)
class FileStimuli:
    """`tables` hold plain JSON values, and take the place of the study's own tables of the same names."""

    tables: Mapping[str, object]
    left_out: Sequence[LeftOut] = ()  # shown in the terminal and on the page

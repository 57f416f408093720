"""One run of the model on one prompt."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from types import UnionType
from typing import Any, NamedTuple

import numpy as np

from caseback.errors import CasebackError
from caseback.trials.edits import Edit, Patch, Rotate
from caseback.trials.places import Positions, Prompt, checked_prompt
from caseback.trials.reads import Read
from caseback.trials.values import settle, whole_numbers

Result = tuple[np.ndarray, ...]  # one array for each read


class Donor(NamedTuple):
    """An unedited sequence of tokens, and the positions in it from which an edit takes its values."""

    ids: tuple[int, ...]
    positions: list[int]


@dataclass(frozen=True, eq=False)
class Trial:
    """Run `prompt`, then the tokens of `continuation`, under `edits`, and take `reads`.

    Edits at one site apply in order. A trial is a value: changing the list that held its edits or reads
    does not change it. Trials that hold the same edits share their edited work.
    """

    prompt: Prompt
    reads: Sequence[Read]
    edits: Sequence[Edit] = ()
    continuation: tuple[int, ...] = ()

    def __post_init__(self) -> None:
        checked_prompt(self.prompt, "A trial's prompt")
        settle(
            self,
            reads=_each(self.reads, Read, "a read, such as Logits() or Activation(site)"),
            edits=checked_edits(self.edits),
            continuation=whole_numbers(self.continuation, "A trial's continuation"),
        )

    @property
    def ids(self) -> tuple[int, ...]:
        """Every token that is run."""
        return self.prompt.ids + self.continuation

    def locate(self, positions: Positions) -> list[int]:
        """Indices into `ids`."""
        return self.prompt.locate(positions, len(self.continuation))

    def donor(self, edit: Edit) -> Donor | None:
        """Where `edit` takes its values from, if it takes them from a run."""
        if isinstance(edit, Rotate):
            return Donor(self.ids, self.locate(edit.positions))
        if not isinstance(edit, Patch):
            return None
        taken = edit.source.locate(edit.positions if edit.source_positions is None else edit.source_positions)
        filled = self.locate(edit.positions)
        if len(taken) != len(filled):
            raise CasebackError(
                f"A patch takes {len(taken)} positions of {edit.source.text!r} to fill {len(filled)} of "
                f"{self.prompt.text!r}. Give positions and source_positions of equal length."
            )
        return Donor(edit.source.ids, taken)


def checked_edits(given: object) -> tuple[Edit, ...]:
    """One edit or several, as a tuple."""
    return _each(given, Edit, "an edit, such as Patch or Add")


def _each(given: Any, kind: type | UnionType, described: str) -> tuple:
    is_several = type(given) in (list, tuple) or (isinstance(given, Iterable) and not isinstance(given, str))
    items = tuple(given) if is_several else (given,)
    for item in items:
        if not isinstance(item, kind):
            raise CasebackError(f"A trial was given {item!r:.60} where it needs {described}.")
    return items

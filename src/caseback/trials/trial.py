"""One run of the model on one prompt."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from caseback.errors import CasebackError
from caseback.trials.edits import Edit, Patch, Rotate
from caseback.trials.places import Positions, Prompt
from caseback.trials.reads import Read

Result = tuple[np.ndarray, ...]  # one array for each read


@dataclass(frozen=True, eq=False)
class Trial:
    """Run `prompt`, then the tokens of `continuation`, under `edits`, and take `reads`.

    Edits at one site apply in order. Trials that hold the same `edits` object share their edited work.
    """

    prompt: Prompt
    reads: Sequence[Read]
    edits: Sequence[Edit] = ()
    continuation: tuple[int, ...] = ()

    @property
    def ids(self) -> tuple[int, ...]:
        return self.prompt.ids + self.continuation

    def locate(self, positions: Positions) -> list[int]:
        return self.prompt.locate(positions, len(self.continuation))

    def donor(self, edit: Edit) -> tuple[tuple[int, ...], list[int]] | None:
        """The unedited tokens, and the positions in them, from which `edit` takes its values."""
        if isinstance(edit, Rotate):
            return self.ids, self.locate(edit.positions)
        if not isinstance(edit, Patch):
            return None
        taken = edit.source.locate(edit.positions if edit.source_positions is None else edit.source_positions)
        filled = self.locate(edit.positions)
        if len(taken) != len(filled):
            raise CasebackError(
                f"A patch takes {len(taken)} positions of {edit.source.text!r} to fill {len(filled)} of "
                f"{self.prompt.text!r}. Give positions and source_positions of equal length."
            )
        return edit.source.ids, taken

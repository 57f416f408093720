"""A task's pairs as a page tells of them: how many were used, and which the model gets wrong."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from caseback import formats
from caseback.claims.plan import LeftOut
from caseback.store.setup import Setup
from caseback.tasks import context, judging
from caseback.tasks.schema import WrittenPair


@dataclass(frozen=True)
class Overview:
    """The counts are of the pairs that one study drew."""

    called: str
    offered: int  # pairs that the user gave, or 0 for a built-in task
    used: int
    held_out: int
    right: int  # sources after which the model prefers the source's answer
    apart: int  # sources that score above their targets
    example: WrittenPair | None
    left_out: list[LeftOut]
    failing: list[LeftOut]  # used, although they are answered wrongly or are not told apart

    @property
    def sample(self) -> str:
        """As in "64 of the 159 pairs given"."""
        if not self.offered:
            return formats.counted(self.used, "pair")
        share = "all of" if self.used == self.offered else f"{formats.number(self.used)} of"
        return f"{share} the {formats.counted(self.offered, 'pair')} given"


def overview(captured: xr.Dataset, setup: Setup, name: str) -> Overview:
    """From the `scored` pairs of the task `name`."""
    right, apart = judging.answered(captured), judging.gaps(captured) > 0
    columns = (captured[f"left_out_{column}"].values for column in ("row", "content", "reason"))
    return Overview(
        context.called(setup, name),
        context.offered(setup, name),
        used=len(right),
        held_out=int(captured.held_out.sum()),
        right=int(right.sum()),
        apart=int(apart.sum()),
        example=_written(captured, 0) if len(right) else None,
        left_out=[
            LeftOut(row=row, content=text, reason=why) for row, text, why in zip(*columns, strict=True)
        ],
        failing=[_failure(captured, index) for index in np.flatnonzero(~(right & apart)).tolist()],
    )


def _failure(captured: xr.Dataset, index: int) -> LeftOut:
    source, target = captured.source.values[index], captured.target.values[index]
    scores = f"the source scores {formats.number(source)}, and the target {formats.number(target)}"
    fault = "The source is answered wrongly" if source <= 0 else "The prompts are not told apart"
    return LeftOut(
        row="held out" if captured.held_out.values[index] else "choosing",
        content=str(_written(captured, index)),
        reason=f"{fault}: {scores}.",
    )


def _written(captured: xr.Dataset, index: int) -> WrittenPair:
    return WrittenPair.model_construct(
        source=captured.pair_text.values[index],
        target=captured.target_prompt.values[index],
        source_answer=captured.source_answer.values[index],
        target_answer=captured.target_answer.values[index],
    )

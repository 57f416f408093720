"""The engine's choices that a run records. Reading them needs no torch."""

from typing import Literal

from pydantic import NonNegativeInt

from caseback.records import Record

Executor = Literal["fast", "batched", "reference"]  # from the quickest to the surest; "fast" is the tree
Kernel = Literal["stock", "onednn", "numpy", "widened"]


class Tuning(Record):
    """How the fast engine does its arithmetic. It changes the speed, and only the last digits of a result."""

    kernel: Kernel = "stock"
    batch_tokens: NonNegativeInt = 1024

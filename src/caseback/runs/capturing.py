"""One capture as a piece of work, which this process or a worker can do."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from caseback.claims.plan import StudyPlan
from caseback.engine.reference import Progress
from caseback.engine.settings import Tuning
from caseback.errors import UnsupportedError, describe_failure
from caseback.model.identity import describe
from caseback.model.load import with_frame
from caseback.model.model import Model
from caseback.model.record import ModelRecord
from caseback.runs.room import TwinPlace, twin_place
from caseback.runs.shards import OutOfTime, Unfinished
from caseback.store import captures
from caseback.store.parts import Parts
from caseback.store.setup import Setup, Shape
from caseback.studies.study import Study


@dataclass(frozen=True)
class Profile:
    """All that a run must know of a model before it captures anything."""

    record: ModelRecord
    shape: Shape
    tuning: Tuning
    twin_seed: int
    twin_place: TwinPlace

    @classmethod
    def of(cls, model: Model, seed: int, is_held: bool = False) -> "Profile":
        """The profile of a loaded model, for a run with this seed. See `twin_place` for `is_held`."""
        shape = Shape(model.blocks, model.heads, model.network.unembedding_share)
        twin = model.twin_seed(seed), twin_place(model, is_held)
        return cls(describe(model), shape, model.engine.tuning, *twin)


@dataclass(frozen=True)
class NotCaptured:
    """Why a study has no capture: the model lacks a part, or the study raised."""

    kind: Literal["unsupported", "failed"]
    why: str


@dataclass(frozen=True)
class Attempt:
    """What came of trying to make a capture."""

    result: bytes | NotCaptured | Unfinished  # the capture's file, or why there is none
    fallbacks: list[str] = field(default_factory=list)  # beyond those in the model's record
    tokens: float = 0  # through the whole stack, where a worker counted them


@dataclass(frozen=True)
class Order:
    """One study's capture on the model or on its twin, with all that it needs but the model."""

    study: Study
    twin: bool
    plan: StudyPlan
    needs: dict[str, bytes]  # the captures that it builds on
    tuning: Tuning
    record: ModelRecord  # of the run's model, whose chat frame every capture uses

    def capture(
        self, get_model: Callable[[], Model], text: Path, parts: Parts, progress: Progress, here: bool = False
    ) -> Attempt:
        """Make the capture. An error in the study is a result, and is not raised."""
        needs = {name: captures.decode(data) for name, data in self.needs.items()}
        parts.suit(self.record.parameters, self.record.device)
        setup = Setup(self.plan, needs, text, parts, "twin" if self.twin else "model")
        result: bytes | NotCaptured | Unfinished
        model = None
        try:
            model = with_frame(get_model(), self.record.chat_frame)
            with model.engine.reporting(progress), model.engine.tuned_as(self.tuning):
                result = captures.encode(self.study.capture(model, setup))
        except OutOfTime as stopped:
            result = stopped.unfinished
        except UnsupportedError as error:
            result = NotCaptured("unsupported", str(error))
        except Exception as error:  # One study's fault must not cost the others their results.
            if here and model and self.study.folder is None:
                raise
            result = NotCaptured("failed", describe_failure(error))
        arisen = [why for why in model.fallbacks if why not in self.record.fallbacks] if model else []
        return Attempt(result, [f"For the untrained twin: {why}" if self.twin else why for why in arisen])

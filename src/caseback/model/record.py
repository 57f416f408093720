"""What a run records of its model. Reading it needs no torch."""

from typing import Annotated, Any

from pydantic import Field

from caseback.hashing import digest_json
from caseback.network.chat import ChatFrame
from caseback.records import Record

_Count = Annotated[int, Field(ge=0, lt=2**63)]  # The page turns these into floats.


class ModelRecord(Record):
    """A model as it was loaded and checked."""

    name: str
    commit: str | None
    untrained_seed: int | None
    architecture: str
    blocks: _Count
    heads: _Count
    parameters: _Count
    weights: str  # this and the next two are SHA-256 digests
    config: str
    tokenizer: str
    bos: list[int]
    chat: bool
    dtype: str
    device: str
    engine: str
    checks: list[dict[str, Any]]
    packages: dict[str, str]
    special: bool = False  # whether control tokens typed in a prompt were control tokens
    chat_frame: ChatFrame | None = None
    fallbacks: list[str] = []  # each way in which the model was not run as was first chosen
    card: str | None = None  # the accelerator's name.
    tf32: bool = False  # whether the card was allowed to round products of float32

    @property
    def title(self) -> str:
        """The name, with the seed of an untrained model."""
        return (
            self.name
            if self.untrained_seed is None
            else f"{self.name} (untrained, seed {self.untrained_seed})"
        )

    @property
    def fingerprint(self) -> str:
        """A SHA-256 digest that changes with anything about the model that could change a capture."""
        prompts = {"tokenizer", "bos", "chat", "special", "chat_frame"}
        arithmetic = {"weights", "config", "dtype", "device", "card", "tf32", "engine", "packages"}
        return digest_json(self.model_dump(include=prompts | arithmetic))

    def is_like(self, earlier: "ModelRecord") -> bool:
        """Whether nothing is known to differ from the `earlier` record that could change a capture."""
        unknown = {"card": self.card, "tf32": self.tf32} if earlier.card is None else {}
        return self.fingerprint == earlier.model_copy(update=unknown).fingerprint

    def with_frame_of(self, earlier: "ModelRecord") -> "ModelRecord":
        """With the `earlier` chat frame, if that was rendered from the same template and options."""
        is_same = earlier.chat_frame and self.chat_frame and earlier.chat_frame.stands_for(self.chat_frame)
        return self.model_copy(update={"chat_frame": earlier.chat_frame}) if is_same else self

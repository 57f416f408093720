"""What a run records of its model. Reading it needs no torch."""

from typing import Any

from caseback.hashing import digest_json
from caseback.records import Record


class ModelRecord(Record):
    name: str
    commit: str | None
    untrained_seed: int | None
    architecture: str
    blocks: int
    heads: int
    parameters: int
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

    @property
    def title(self) -> str:
        return (
            self.name
            if self.untrained_seed is None
            else f"{self.name} (untrained, seed {self.untrained_seed})"
        )

    @property
    def fingerprint(self) -> str:
        """Changes with anything about the model that could change a capture."""
        inputs = {"weights", "config", "tokenizer", "bos", "chat", "dtype", "device", "engine", "packages"}
        return digest_json(self.model_dump(include=inputs))

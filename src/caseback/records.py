"""Values that are saved as JSON."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """A value that is saved in a file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def as_json(record: Record) -> bytes:
    """The bytes of the record's file."""
    return (record.model_dump_json(indent=1) + "\n").encode()

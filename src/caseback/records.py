"""Values that are saved as JSON."""

from pydantic import BaseModel, ConfigDict, SerializerFunctionWrapHandler, model_serializer


class Record(BaseModel):
    """A value that is saved in a file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Extended(Record):
    """A record that gained fields after format 1. A file of that format is written without them.

    The release that made such a file refuses fields that it does not know, and must still read it.
    """

    def _unused(self) -> list[str]:
        raise NotImplementedError

    @model_serializer(mode="wrap", when_used="json")
    def _without_unused(self, serialize: SerializerFunctionWrapHandler) -> dict[str, object]:
        unused = self._unused()
        return {name: value for name, value in serialize(self).items() if name not in unused}


def as_json(record: Record) -> bytes:
    """The bytes of the record's file."""
    return (record.model_dump_json(indent=1) + "\n").encode()

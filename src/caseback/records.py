"""Values that are saved as JSON."""

import math

from pydantic import BaseModel, ConfigDict

FORMAT = 3  # of runs, plans and registrations. `migration` reads the earlier ones.


class Record(BaseModel):
    """A value that is saved in a file."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def as_json(record: Record, indent: int | None = 1) -> bytes:
    """The bytes of the record's file."""
    return (record.model_dump_json(indent=indent) + "\n").encode()


def same_numbers(ours: object, theirs: object) -> bool:
    """Whether two dumps of records are equal, but for the last digits, which differ between machines."""
    if isinstance(ours, float) and isinstance(theirs, float):
        return math.isclose(ours, theirs, rel_tol=1e-6, abs_tol=1e-9)
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return ours.keys() == theirs.keys() and all(same_numbers(ours[key], theirs[key]) for key in ours)
    if isinstance(ours, list | tuple) and isinstance(theirs, list | tuple):
        return len(ours) == len(theirs) and all(map(same_numbers, ours, theirs))
    return ours == theirs

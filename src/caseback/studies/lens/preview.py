"""What a user's kinds of prompt must look like."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from caseback.inputs.checking import Table
from caseback.studies.previews import (
    Template,
    Text,
)


class Kind(Table):
    template: Template
    slip: Text | None = None
    columns: list[Literal["fill", "answer", "chinese", "slip"]]
    items: Annotated[list[list[str]], Field(min_length=1, max_length=1000)]

    @model_validator(mode="after")
    def _fills_its_columns(self) -> Self:
        if self.columns[:2] != ["fill", "answer"] or ("slip" in self.columns) != bool(self.slip):
            raise ValueError(
                "The columns must begin with fill and answer, and a column slip needs the key slip"
            )
        for item in self.items:
            if len(item) != len(self.columns):
                raise ValueError(f"{item} does not fit the columns {self.columns}")
        return self


TABLES = {"kinds": dict[str, Kind]}

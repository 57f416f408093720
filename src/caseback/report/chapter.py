"""The schema of record.json: all that a page, an export or a comparison needs of each study.

With it, a finished run is read without the code of its studies.
"""

import json
from dataclasses import dataclass
from typing import Any, Literal, Self

import pandas as pd
from pydantic import model_validator

from caseback.charts.curves import Curves, Menu
from caseback.claims.findings import Finding
from caseback.maths.intervals import Interval
from caseback.records import FORMAT, Record
from caseback.report.quoting import Piece
from caseback.report.specs import Spec
from caseback.studies.notes import Example, Landmark
from caseback.studies.remarks import Remark
from caseback.studies.study import Wording


@dataclass(frozen=True)
class Quantity:
    """One measured thing: what it is, its value as shown, and remarks such as its interval."""

    name: str
    value: str
    remarks: tuple[str, ...] = ()


class Said(Record):
    """A finding in words. `wording.Words` explains the fields. A piece's variable names its quantity."""

    pieces: list[Piece]
    plain: list[Piece]
    evidence: list[Piece]
    statement: str
    shut_gate: str
    obstacle: str
    doubt: str
    caveat: str
    intervals: dict[str, Interval | None]  # by criterion, as they are shown
    quantities: dict[str, Quantity]

    @property
    def sentence(self) -> str:
        """The sentence that states the finding."""
        return " ".join("".join(piece.text for piece in self.pieces).split())


class StoredTable(Record):
    """A DataFrame, by its columns."""

    columns: dict[str, list[Any]]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> Self:
        """JSON has no NaN and no infinity, so these become null and text."""
        cells = frame.astype(object).where(frame.notna(), None)
        return cls(columns=plain({str(name): column.tolist() for name, column in cells.items()}))

    def frame(self) -> pd.DataFrame:
        """The DataFrame again."""
        return pd.DataFrame(self.columns)


class StoredCurves(Record):
    """`Curves`, whose menus are each a field, a label, a first value, and pairs of a value and its words."""

    table: StoredTable
    x: Literal["depth", "block"]
    y: str
    title: str
    scale: dict[str, Any]
    menus: list[tuple[str, str, Any, list[tuple[Any, str]]]]
    absolute: bool

    @classmethod
    def of(cls, curves: Curves) -> Self:
        """Only the columns that an overlay reads are kept."""
        menus = [(menu.field, menu.label, menu.first, [*menu.labels.items()]) for menu in curves.menus]
        read = {curves.x, curves.y, "series", "low", "high", "prompts", *(menu[0] for menu in menus)}
        table = StoredTable.of(curves.frame[[name for name in curves.frame if name in read]])
        named = {"x": curves.x, "y": curves.y, "title": curves.title, "absolute": curves.absolute}
        return cls(table=table, **plain(named | {"scale": dict(curves.scale), "menus": menus}))

    def curves(self) -> Curves:
        """The Curves again."""
        menus = [Menu(field, label, first, dict(labels)) for field, label, first, labels in self.menus]
        return Curves(self.table.frame(), self.x, self.y, self.title, self.scale, menus, self.absolute)


class StoredFile(Record):
    """A file that a study offers. With no `content` and no `refusal`, it was too large to keep."""

    suffix: str
    content: str | None = None  # in base64
    refusal: str | None = None
    controls: list[str] = []


class Chapter(Record):
    """One study's results, as its code left them. Mappings are by claim or by figure."""

    code: str = ""  # a digest of that code, if it is known
    wording: Wording
    budget: list[str] = []  # the settings that a quick run lowers
    error: str | None = None  # why it has no findings
    fault: str | None = None  # why it has no section
    is_analysed: bool = False
    findings: dict[str, Finding] = {}
    said: dict[str, Said] = {}
    heading: str = ""  # the user's question, if the section answers one
    section: str | None = None  # HTML, with a slot for each claim and figure
    figures: dict[str, Spec] = {}  # packed
    captions: dict[str, str] = {}  # HTML, in the order of the page
    folded: list[str] = []  # the figures that a first reading leaves out
    curves: dict[str, StoredCurves] = {}
    landmarks: list[Landmark] = []
    opening: dict[str, str] = {}
    cannot: dict[str, str] = {}
    examples: dict[str, Example] = {}
    items: dict[str, StoredTable] = {}  # what each claim rests on
    tables: dict[str, StoredTable] = {}  # this and the next are exports, by name
    files: dict[str, StoredFile] = {}

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        named = {*self.cannot, *self.examples, *self.items, *(landmark.claim for landmark in self.landmarks)}
        if unknown := named - self.findings.keys():
            raise ValueError(f"Its notes name {sorted(unknown)}, which are not among its claims.")
        if self.said.keys() != self.findings.keys() or self.captions.keys() - self.figures.keys():
            raise ValueError("Its words are not those of its findings and figures.")
        return self


class RunRecord(Record):
    """record.json."""

    format: int = FORMAT
    chapters: dict[str, Chapter]  # by study
    remarks: list[Remark] = []  # what several studies say together


def plain(value: Any) -> Any:
    """`value` as it will come back from JSON, where NumPy's numbers and arrays are Python's."""
    text = json.dumps(value, default=lambda other: other.tolist() if hasattr(other, "tolist") else str(other))
    return json.loads(text, parse_constant=str)

"""Every figure of a model on the page is read from its verified runs. Only the sources' are written down."""

import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

import caseback
from caseback import formats
from caseback.claims.findings import Finding
from caseback.report.analysis import Outcome
from caseback.report.writing import words_of
from caseback.studies.remarks import Remark, remarks

HERE = Path(__file__).parent
IMAGES = Path("images", "results")
_TEMPLATES = Environment(
    loader=FileSystemLoader(HERE), undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
)
_TEMPLATES.filters.update(
    {name: getattr(formats, name) for name in ("number", "percent", "degrees", "token")}
)


@dataclass
class Studied:
    """One model, and its runs."""

    name: str
    runs: list[caseback.Run] = field(default_factory=list)

    @cached_property
    def outcomes(self) -> dict[str, Outcome]:
        """By study."""
        every = [outcome for run in self.runs for outcome in run.outcomes]
        found = {outcome.study.name: outcome for outcome in every}
        if len(found) < len(every):
            raise caseback.CasebackError(f"Two runs of {self.name} have the same study. Give only one.")
        return found

    @cached_property
    def findings(self) -> dict[str, Finding]:
        """By claim."""
        return {id: own for outcome in self.outcomes.values() for id, own in outcome.findings.items()}

    @cached_property
    def tables(self) -> dict[str, Any]:
        """By study."""
        return {name: own.analysis.tables for name, own in self.outcomes.items() if own.analysis}

    @property
    def remarks(self) -> list[Remark]:
        """What its studies say together."""
        return remarks(self.tables, self.runs[0].manifest.model.blocks)

    @property
    def verdicts(self) -> Counter[str]:
        """How many claims have each."""
        return Counter(finding.verdict for finding in self.findings.values())

    def cell(self, row: dict[str, str]) -> str:
        """The verdict on a `row` of sources.toml and, if the claim was judged, the figure that it `shows`."""
        if (finding := self.findings.get(row["claim"])) is None:
            return "not run"
        if finding.verdict == "untestable":
            return finding.verdict
        values = finding.details | {name: own.value for name, own in finding.criteria.items()}
        shown = _TEMPLATES.from_string(row["shows"]).render(values, finding=finding)
        if row.get("reading"):  # No verdict rests on it.
            return shown
        claim = self.outcomes[finding.study].plan.claims[finding.id]
        refuting = finding.refuting(claim) if finding.verdict == "refuted" else []
        if refuting and not any(f"{{{{ {name} " in row["shows"] for name in refuting):
            return f"{shown}, but **refuted** by its `{refuting[0]}` of {formats.number(values[refuting[0]])}"
        return f"**{finding.verdict}**: {shown}"

    def explanation(self, id: str) -> str:
        """What its own page says of the claim, and of anything that kept it from being judged."""
        words = words_of(self.outcomes[self.findings[id].study], id)
        return (
            f"{words.sentence} {words.obstacle}" if words.finding.verdict == "untestable" else words.sentence
        )

    def landings(self, cycle: str) -> pd.DataFrame:
        """For each format in which +1 is answered: its `line`, and its share `answered` and `landed`."""
        turns = self.tables["turns"].cycles[cycle].turns
        hands, gate = turns.asked, self.outcomes["turns"].plan.claims[f"turns.land.{cycle}"].gates["shift"]
        depths = turns.judged["land"].fit.of(hands.table)
        table = hands.table.assign(landed=hands.hits(depths), accuracy=hands.accuracies(hands.table))
        table = table[(table.steps == "1") & table.accuracy.map(gate.met_by)]
        found = table.groupby("format").agg(
            line=("text", lambda texts: texts.iloc[0].splitlines()[-1].strip()),
            answered=("correct", "mean"),
            landed=("landed", "mean"),
        )
        return found.sort_values("landed", kind="stable")

    def exported(self, figure: str, docs: Path) -> Path | None:
        """Export the figure into the manual, if one of the runs has it, and give its path there."""
        run = next((run for run in self.runs if figure in run.figures), None)
        if run is None:
            return None
        path = IMAGES / f"{figure}.svg"
        caseback.export(run, docs / path, figure)
        return path


def write(folders: Sequence[Path], docs: Path) -> Path:
    """Write results.md in `docs`, and return its path."""
    models: dict[str, Studied] = {}
    for folder in folders:
        run = caseback.open(folder)
        if run.failed or not caseback.verify(folder):
            raise caseback.CasebackError(f"{folder} has a failed study, or does not verify. Run it again.")
        name = formats.short_name(run.manifest.model.title)
        models.setdefault(name, Studied(name)).runs.append(run)
    sources, lead = (
        tomllib.loads((HERE / "sources.toml").read_text(encoding="utf-8")),
        next(iter(models.values())),
    )
    images = {figure: lead.exported(figure, docs) for figure in sources["figures"]}
    text = _TEMPLATES.get_template("results.md.jinja").render(
        reports=sources["reports"], models=list(models.values()), lead=lead, images=images
    )
    (page := docs / "results.md").write_text(text, encoding="utf-8")
    return page

"""The plan that `caseback init` writes. It is made from the installed studies, so it never lags them."""

import re
from collections.abc import Iterator

from caseback.planning import catalogue
from caseback.records import FORMAT
from caseback.studies.study import Study

_HEAD = f"""\
## A Caseback plan. Lines that begin with ## explain; remove a single # to switch a line on.
##   caseback run MODEL --plan FILE --dry-run   shows tokens, warnings, time and memory
##   caseback register FILE                     freezes it; until then, your own claims are exploratory
##   caseback run MODEL --plan FILE --out DIR   runs it
format = {FORMAT}

## Studies or suites to run; `caseback studies` lists them. --study takes their place.
studies = ["faces"]

## Your own files. Paths start from this file's folder.
"""


def example_plan() -> str:
    """A commented plan that shows every table, threshold and setting that a user may change."""
    studies = catalogue.installed().values()
    examples = [text for study in studies if (text := _text(study, "example.toml"))]
    # The example that is switched on comes first.
    texts = sorted(examples, key=lambda text: "\n[" not in text)
    files = {name: file.example for study in studies for name, file in study.files.items()}
    files["text"] = "prose.txt"
    parts = [
        _HEAD + "".join(f'# files.{name} = "{example}"\n' for name, example in files.items()),
        *texts,
        "## Thresholds, at their built-in values. Changing one runs no study again, and makes that claim\n"
        "## exploratory unless you register it. {} stands for every entry; put a name there for one alone.\n"
        "[claims]\n" + "".join(f"# {line}\n" for study in studies for line in _thresholds(study)),
        "## Settings, at their built-in values. They set how much is run.",
        *(block for study in studies if (block := _settings(study))),
    ]
    return "\n".join(parts)


def _thresholds(study: Study) -> Iterator[str]:
    for id, claim in study.claims.items():
        for name, criterion in claim.criteria.items():
            for bound, value in criterion.model_dump(exclude={"statistic"}, exclude_none=True).items():
                yield f'"{id}".criteria.{name}.{bound} = {value}'


def _text(study: Study, name: str) -> str:
    path = study.folder and study.folder / name
    return path.read_text(encoding="utf-8") if path and path.exists() else ""


def _settings(study: Study) -> str:
    """The study's own lines, for the sake of their comments."""
    text = _text(study, "plan.toml")
    block = re.search(r"^\[settings\].*\n((?:(?!\[).*\n)*)", text, re.MULTILINE)
    lines = [line for line in block[1].splitlines() if line and not line.startswith("#")] if block else []
    return f"[{study.name}.settings]\n" + "".join(f"# {line}\n" for line in lines) if lines else ""

"""A study's own plan.toml, as typed values."""

from dataclasses import dataclass

from caseback.claims.plan import StudyPlan
from caseback.planning.discovery import StudyFile, files_in
from caseback.studies.study import Study


@dataclass(frozen=True)
class Declaration:
    """What a study says of itself, before any user's plan is laid over it."""

    plan: StudyPlan  # with no stimuli, and with `{}` still in the claims that are made for each entry
    quick: dict[str, object]  # the settings that --quick changes
    each: dict[str, str]  # by claim, the table of stimuli for whose every entry it is made
    files: dict[str, StudyFile]
    on_request: bool = False  # whether a run that names no study leaves this one out


def declared(study: Study) -> Declaration:
    """The study's plan.toml."""
    written = study.read("plan")
    quick, files = dict(written.pop("quick", {})), files_in(written.pop("files", {}))
    each, on_request = {}, written.pop("on_request", False)
    for id, claim in written["claims"].items():
        if "each" in claim:
            each[id] = claim.pop("each")
        claim["rule"] = "estimate" if study.format == 1 else "bound"
    written["format"] = study.format
    return Declaration(StudyPlan.model_validate(written), quick, each, files, on_request)

"""A study's own claims, settings and stimuli, with a user's plan and files laid over them."""

import re
from collections.abc import Collection, Mapping
from copy import deepcopy
from pathlib import Path

from caseback.claims.plan import Claim, LeftOut, StudyPlan, entry_id
from caseback.errors import CasebackError
from caseback.inputs.checking import checked, nearest
from caseback.inputs.files import FileStimuli
from caseback.inputs.plans import KEYS, PlanFile, blaming
from caseback.planning.amending import (
    MOST_ENTRIES,
    Values,
    amended,
    checked_settings,
    refuse_unknown,
    type_like,
)
from caseback.planning.reach import refuse_unreached, with_prefixes
from caseback.studies.study import Study


def draft(
    studies: Mapping[str, Study], plan: PlanFile, quick: bool, from_files: Mapping[str, FileStimuli]
) -> dict[str, StudyPlan]:
    """Each study under `plan`. `studies` has each after those that it needs; `from_files` is by study."""
    drafts: dict[str, StudyPlan] = {}
    with blaming(plan.name):
        _refuse_unknown_sections(plan.sections, studies)
        for name, study in studies.items():
            read = from_files.get(name, FileStimuli({}))
            section = dict(checked(dict, plan.sections.get(name, {}), name))
            given = checked_settings(study.settings, section.pop("settings", {}), f"{name}.settings")
            for options in (file.options for file in study.files.values() if file.options):
                section.pop(options, None)  # The file's reader has had them.
            stimuli: dict[str, object] = {}
            for need in study.needs:
                stimuli |= drafts[need].stimuli
            stimuli |= _stimuli(study, section) | dict(read.tables)
            drafts[name] = StudyPlan(
                suite=study.suite,
                order=study.order,
                needs=list(study.needs),
                roles=list(dict.fromkeys(["model", *study.roles])),
                beside=list(study.beside),
                reads_text=study.reads_text,
                quick=quick,
                settings=deepcopy({**study.settings, **(study.quick if quick else {}), **given}),
                stimuli=stimuli,
                left_out=list(read.left_out),
                claims=_claims(study, stimuli, plan.claims),
            )
            if plan.claims or any(
                other in plan.sections or other in from_files for other in (name, *study.needs)
            ):
                study.check(drafts[name])
        every: list[Study | StudyPlan] = [*studies.values(), *drafts.values()]
        refuse_unreached(plan.claims, {id: claim for study in every for id, claim in study.claims.items()})
    return drafts


def read_files(study: Study, plan: PlanFile) -> FileStimuli | None:
    """What the study's readers make of the user's files, if it is given any."""
    given = [(file, plan.files[name]) for name, file in study.files.items() if name in plan.files]
    tables: dict[str, object] = {}
    left_out: list[LeftOut] = []
    for file, path in given:
        section = plan.sections.get(study.name)
        options = [section[file.options]] if isinstance(section, dict) and file.options in section else []
        read = file.read(path, *options)
        _refuse_two_sources(read, path, plan, study.name)
        tables |= read.tables
        left_out += read.left_out
    return FileStimuli(tables, left_out) if given else None


def merged(base: Values, changes: Values) -> dict[str, object]:
    """Tables merge, anything else is replaced, and `false` removes what is not itself true or false."""
    result = dict(base)
    for key, value in changes.items():
        before = base.get(key)
        if isinstance(value, dict) and isinstance(before, dict):
            result[key] = merged(before, value)
        elif value is False and key in base and not isinstance(before, bool):
            del result[key]
        else:
            result[key] = value
    return result


def _refuse_two_sources(read: FileStimuli, path: Path, plan: PlanFile, study: str) -> None:
    section = plan.sections.get(study)
    for table in read.tables:
        if isinstance(section, dict) and table in section:
            raise CasebackError(f"Both {path} and {plan.name} give {table}. Keep them in one place.")


def _refuse_unknown_sections(sections: Collection[str], studies: Mapping[str, Study]) -> None:
    for key in sections:
        if key not in studies:
            homes = [f"{name}.{key}" for name, study in studies.items() if key in study.stimuli]
            remedy = f"Did you mean {homes[0]!r}?" if homes else nearest(key, [*KEYS, *studies])
            raise CasebackError(f"there is no key {key!r}. {remedy}")


def _stimuli(study: Study, section: Values) -> dict[str, object]:
    usual = deepcopy(dict(study.stimuli))
    options = [file.options for file in study.files.values() if file.options]
    refuse_unknown(section, ["settings", *options, *usual], study.name)
    stimuli = dict(usual)
    for table, given in section.items():
        where = f"{study.name}.{table}"
        checked(type_like(usual[table]), given, where)
        stimuli[table] = merged(usual[table], given) if isinstance(given, dict) else given
        if not stimuli[table]:
            raise CasebackError(f"{where}: Nothing is left in it. Give at least one entry.")
        if isinstance(given, dict):
            refuse_unknown([key for key, value in given.items() if value is False], usual[table], where)
            if len(stimuli[table]) > max(MOST_ENTRIES, len(usual[table])):
                raise CasebackError(f"{where}: It is over the limit of {MOST_ENTRIES} entries.")
        if schema := study.schemas().get(table):
            checked(schema, stimuli[table], where)
    return stimuli


def _claims(study: Study, stimuli: Values, amendments: Mapping[str, Values]) -> dict[str, Claim]:
    """A claim with `each = TABLE` is made once for each entry of that table, whose name replaces `{}`."""
    claims: dict[str, Claim] = {}
    for general, written in study.claims.items():
        claim = amended(with_prefixes(written, general, amendments), amendments.get(general), general)
        if general not in study.each:
            claims[general] = claim
            continue
        table = study.each[general]
        entries = stimuli.get(table, ())
        for subject in entries if isinstance(entries, dict | list) else ():
            is_worded = table in study.worded
            id = general.replace("{}", entry_id(subject) if is_worded else subject)
            if id in claims and is_worded:
                raise CasebackError(
                    f"{subject!r} and {claims[id].subject!r} in {table} would both give the claim {id}. "
                    "Rename one of them."
                )
            if not (is_worded or re.fullmatch(r"\w[\w-]{0,39}", subject)) or id in (*study.claims, *claims):
                raise CasebackError(
                    f"{subject!r} cannot name an entry of {table}. Use a name that no other claim has, "
                    "of at most 40 letters, digits, _ or -."
                )
            statement = claim.statement.replace("{}", subject.replace("_", " "))
            particular = claim.model_copy(update={"subject": subject, "statement": statement})
            claims[id] = amended(particular, amendments.get(id), id)
    return claims

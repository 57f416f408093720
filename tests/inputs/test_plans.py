import json
import re
import subprocess
import tomllib
from dataclasses import replace

import pytest

from caseback import CasebackError, FallbackWarning
from caseback.inputs.checking import checked
from caseback.inputs.plans import read_plan, registration_path
from caseback.planning import catalogue
from caseback.planning.example import example_plan
from caseback.planning.registering import register
from caseback.studies.study import Study

NOTES = {
    "values": ["do", "re", "mi", "fa", "sol", "la", "ti"],
    "formats": [{"line": "{start} {wording} {result}", "wordings": {"0": ["is"]}}],
}
THRESHOLD_MOVED = "The threshold for the best head's recovery was at least 0.5, and is at least 0.3."
# A plan as the first release saved it. It must open in every later one, so never edit it.
FORMAT_1 = """format = 1
studies = ["faces", "facts"]
files.facts = "facts.csv"
[faces.settings]
draws = 2
[faces.cycles]
hours = false
[faces.cycles.notes]
values = ["do", "ré", "mi", "fa", "sol", "la", "si"]
[[faces.cycles.notes.formats]]
line = "{start} {wording} {result}"
examples_from = "days"
wordings.0 = ["is"]
[claims."facts.mover_head"]
criteria.recovery.at_least = 0.4
"""


def made(plan, studies=None, **options):
    return catalogue.make_plan(studies, plan=read_plan(plan), **options)


def changes(plan):
    claims = {id: claim for study in plan.studies.values() for id, claim in study.claims.items()}
    assert all(claim.registered == (claim.change is None) for claim in claims.values())
    return {id: claim.change for id, claim in claims.items() if claim.change}


@pytest.fixture
def file(tmp_path):
    (tmp_path / "facts.csv").write_text("template,subject,answer\n{} is,a,b\n{} is,c,d\n")
    (tmp_path / "plan.toml").write_text(FORMAT_1, encoding="utf-8")
    return tmp_path / "plan.toml"


def edit(file, old, new):
    text = file.read_text(encoding="utf-8")
    assert old in text
    file.write_text(text.replace(old, new), encoding="utf-8")


def test_a_plan_of_format_1_opens_however_it_is_saved(file):
    plan = made(file, quick=True)
    faces, facts = plan.studies["faces"], plan.studies["facts"]
    assert (
        list(faces.claims) == ["faces.days", "faces.months", "faces.notes"] and faces.settings["draws"] == 2
    )
    assert facts.stimuli["relations"]["{} is"]["facts"] == [["a", "b"], ["c", "d"]]
    assert facts.claims["facts.mover_head.is"].criteria["recovery"].at_least == 0.4
    file.write_bytes(
        ("\ufeff" + FORMAT_1.replace("\n", "\r\n").replace(" ", "\xa0").replace("é", "e\u0301")).encode()
    )
    assert made(file, quick=True) == plan


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_plan_in_another_encoding_is_read_with_a_warning(file, encoding):
    plan = made(file)
    file.write_bytes(FORMAT_1.encode(encoding))
    with pytest.warns(FallbackWarning, match="plan.toml is not UTF-8"):
        assert made(file) == plan


def test_everything_in_the_example_plan_works_when_switched_on():
    tables = tomllib.loads(re.sub(r"(?m)^# (?!files\.)", "", example_plan()))
    found = changes(made(tables, list(catalogue.installed())))
    own = {"faces.compass", "use.span.notes", "manifolds.ranks", "steering.heat", "languages.stated.it"}
    assert own <= set(found) and "“spices” added" in found["concepts.readable"]
    # Its thresholds and settings are the built-in ones.
    assert not any("threshold" in change or "setting" in change for change in found.values())


def test_built_in_stimuli_meet_the_schemas_that_users_are_held_to():
    for name, study in catalogue.make_plan().studies.items():
        for table, schema in catalogue.find(name).schemas().items():
            assert checked(schema, study.stimuli[table], table).keys() == study.stimuli[table].keys()


MOVERS = [f"facts.mover_head.{name}" for name in ("capitals", "languages", "past_tenses")]


def mover(**bounds):
    return {"claims": {"facts.mover_head": {"criteria": {"recovery": bounds}}}}


def cycle(name="notes", **entry):
    return {"faces": {"cycles": {name: entry}}}


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"studies": []}, "It is empty"),
        ({"files": {"text": 7}}, "must be a path"),
        ({"studys": []}, "Did you mean 'studies'"),
        ({"studies": ["face"]}, "Did you mean 'faces'"),
        ({"cycles": {}}, "Did you mean 'faces.cycles'"),
        ({"files": {"fact": "x"}}, "Did you mean 'facts'"),
        ({"faces": {"cycle": {}}}, "Did you mean 'cycles'"),
        ({"faces": {"cycles": {"hour": False}}}, "Did you mean 'hours'"),
        ({"faces": {"settings": {"drews": 1}}}, "Did you mean 'draws'"),
        (cycle(value=NOTES["values"], formats=NOTES["formats"]), "Did you mean 'values'"),
        (cycle(values=NOTES["values"], formats=[{"lines": ""}]), r"notes.formats\[1\].*Did you mean 'line'"),
        ({"manifolds": {"sets": {"x": {"shape": "line", "word": []}}}}, "Did you mean 'words'"),
        ({"languages": {"languages": {"es": {"cycles": {"days": {"Values": []}}}}}}, "Did you mean 'values'"),
        ({"claims": {"facts.mover": {}}}, "Did you mean 'facts.mover_head'"),
        ({"claims": {"facts": {"handoff": {}}}}, "in quotes"),
        ({"claims": {"facts.handoff": {"criterion": {}}}}, "Did you mean 'criteria'"),
        ({"claims": {"facts.handoff": {"gates": {"subject": {}}}}}, "Did you mean 'subjects'"),
        (mover(atleast=1), "Did you mean 'at_least'"),
        (mover(at_least="0.5"), "Give a number"),
        (mover(at_least=float("nan")), "finite"),
        ({"claims": {"stream.sink": {"criteria": {"weight": {"at_least": False}}}}}, "could not fail"),
        (mover(at_most=0.2), "No value can be"),
        ({"claims": {"faces.{}": {"parameters": {"depth": 20}}}}, "from 0 to 1"),
        ({"faces": {"settings": {"draws": 0}}}, "from 1 to 3,000"),
        ({"faces": {"settings": {"draws": 10**9}}}, "from 1 to 3,000"),
        ({"faces": {"settings": {"draws": True}}}, "whole number"),
        ({"facts": {"settings": {"window": 2}}}, "odd"),
        ({"faces": {"cycles": {"months": False}}}, "examples from"),
        (cycle(**NOTES | {"values": ["a", "b"]}), "2 values"),
        (cycle(**NOTES | {"values": [1, 2, 3]}), r"values\[1\]: Give text"),
        (cycle("<b>", **NOTES), "cannot name"),
        ({"faces": {"cycles": {f"c{n}": NOTES for n in range(101)}}}, "limit of 100"),
        ({"format": 4}, "Upgrade Caseback"),
    ],
)
def test_a_mistake_is_refused_in_one_line(plan, message):
    with pytest.raises(CasebackError, match=message) as refusal:
        made(plan)
    assert "\n" not in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"studies = []", "format = 3"), (b"format = 1\nx = ", "not TOML"), (b"#" * 3_000_000, "limit of 2 MB")],
    ids=["format", "syntax", "size"],
)
def test_a_bad_file_is_named(file, content, message):
    file.write_bytes(content)
    with pytest.raises(CasebackError, match=rf"plan\.toml.*{message}"):
        read_plan(file)


def test_only_what_differs_from_the_built_in_plan_is_exploratory():
    assert changes(made(None, quick=True, seed=3)) == changes(made(mover(at_least=0.5))) == {}
    assert changes(made(mover(at_least=0.3))) == dict.fromkeys(MOVERS, THRESHOLD_MOVED)
    assert {id.rpartition(".")[2] for id in changes(made(cycle(**NOTES)))} == {"notes"}
    respelt = changes(made(cycle("days", values=list("abcdefg")), "faces"))
    assert respelt["faces.days"] == "The cycles differ: “days” changed." and "faces.months" in respelt
    assert "faces.hours" not in respelt
    built_on = changes(made({"faces": {"settings": {"draws": 2}}}, "turns"))
    assert built_on["turns.land.days"] == "The faces setting draws was 1, and is 2."


def test_another_ordinary_text_is_a_change(tmp_path):
    (tmp_path / "t.txt").write_text("Some prose.")
    assert set(changes(made(None, ["lens", "facts"], text=tmp_path / "t.txt"))) == set(
        made(None, "lens").studies["lens"].claims
    )


def test_a_registered_plan_is_registered_in_full_and_quick(file):
    assert changes(made(file))
    done = register(file)
    assert done.commit is None and made(file).registration == done
    assert changes(made(file)) == changes(made(file, quick=True)) == {}
    edit(file, "format = 1", "# A comment.\nformat = 1")
    assert register(file) == done


@pytest.mark.parametrize(
    ("old", "new", "count", "change"),
    [
        ("0.4", "0.5", 1, "was at least 0.4, and is at least 0.5"),
        ('"si"', '"ti"', 1, "“notes” changed"),
        ("draws = 2", "draws = 1", 3, "The setting draws was 2, and is 1."),
        ("hours = false", "", 1, "not in the registered plan"),
        ('files.facts = "facts.csv"', "", 10, "“{} is” removed|not in the registered plan"),
    ],
)
def test_a_later_change_is_exploratory_and_cannot_be_registered_over(file, old, new, count, change):
    register(file)
    edit(file, old, new)
    found = changes(made(file))
    assert len(found) == count and all(re.search(change, text) for text in found.values())
    with pytest.raises(CasebackError, match="has changed since it was registered"):
        register(file)


def test_what_a_release_adds_or_removes_leaves_claims_registered(file, monkeypatch):
    done, faces, facts = register(file), catalogue.find("faces"), catalogue.find("facts")
    claim = faces.claims["faces.{}"]
    later = replace(
        faces,
        settings={**faces.settings, "novelty": 5},
        claims={"faces.{}": claim.model_copy(update={"parameters": claim.parameters | {"novelty": 1}})},
        stimuli={**faces.stimuli, "novelties": ["a"]},
    )
    fewer = {name: value for name, value in facts.settings.items() if name != "rivals"}
    monkeypatch.setitem(catalogue.installed(), "faces", later)
    monkeypatch.setitem(catalogue.installed(), "facts", replace(facts, settings=fewer, check=Study.check))
    assert changes(made(file)) == changes(made(file, quick=True)) == {}
    assert register(file) == done
    edit(file, "draws = 2", "draws = 2\nnovelty = 4")
    assert changes(made(file))["faces.notes"] == "The setting novelty was 5, and is 4."


def test_registered_claims_that_are_not_run_are_listed(file):
    register(file)
    assert made(file, "facts").not_run == ["faces.days", "faces.months", "faces.notes"]


def test_an_edited_registration_is_refused(file):
    register(file)
    content = json.loads(registration_path(file).read_bytes())
    content["frozen"]["studies"]["facts"]["claims"]["facts.mover_head.is"]["criteria"]["recovery"][
        "at_least"
    ] = 0.1
    registration_path(file).write_text(json.dumps(content))
    with pytest.raises(CasebackError, match="has changed since `caseback register`"):
        read_plan(file)


def test_a_registration_of_format_1_keeps_its_hash(file):
    claim = {"statement": "s", "evidence": "causal", "criteria": {"x": {"statistic": "x", "above": 0.5}}}
    study = {"suite": "inside", "claims": {"facts.old": claim | {"depth": "d", "unit": "u"}}}
    frozen = {"studies": {"facts": study}, "quick": {"facts": {}}}
    digest = "dcada742bf083c26709a72099a5d0a30395024769cd055287d1a3ace9d453b68"
    content = {"format": 1, "hash": digest, "date": "2026-01-01T00:00:00+00:00", "frozen": frozen}
    registration_path(file).write_text(json.dumps(content))
    assert made(file).not_run == ["facts.old"]


def test_the_commit_is_recorded(file):
    def git(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
        return subprocess.run(command, cwd=file.parent, check=True, capture_output=True, text=True).stdout

    git("init")
    git("commit", "--allow-empty", "-m", "Start")
    assert register(file).commit == git("rev-parse", "HEAD").strip()

"""Plans of format 1 run over today's built-in plans, with their own stimuli, settings and thresholds."""

import copy
import json
import re
import tomllib

import pages
import pytest
import saved_runs

from caseback.clocks import cycles, selection
from caseback.errors import CasebackError, CasebackWarning
from caseback.inputs.plans import read_plan
from caseback.migration.plans import upgraded_plan
from caseback.planning import catalogue
from caseback.store.setup import Setup
from caseback.studies.facts import design as facts
from caseback.studies.halfsteps import design as halfsteps
from caseback.studies.languages import design as languages
from caseback.studies.lens import design as lens

BOUNDS = ("at_least", "above", "at_most", "below")


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return saved_runs.unpack(1, tmp_path_factory.mktemp("saved"))


@pytest.fixture(scope="module")
def everything(saved):
    """A plan that names every setting, table, bound and parameter of the run that format 1 saved."""
    studies = json.loads((saved / "run" / "manifest.json").read_bytes())["plan"]["studies"]
    plan = {"claims": {}}
    for name, study in studies.items():
        inherited = {table for need in study["needs"] for table in studies[need]["stimuli"]}
        plan[name] = {table: entries for table, entries in study["stimuli"].items() if table not in inherited}
        plan[name]["settings"] = study["settings"]
        for id, claim in study["claims"].items():
            written = {"statement": claim["statement"], "parameters": claim["parameters"]}
            for part in ("criteria", "gates"):
                written[part] = {
                    key: {bound: False if wanted[bound] is None else wanted[bound] for bound in BOUNDS}
                    for key, wanted in claim[part].items()
                }
            plan["claims"][id] = written
            if claim["subject"]:
                plan["claims"][id.removesuffix(claim["subject"]) + "{}"] = written
    return plan


def upgraded(tables):
    """Today's tables, and what is said beyond the rule."""
    plan, (rule, *said) = upgraded_plan({**tables, "format": 1})
    assert "one-sided 95% bound" in rule
    return plan | {"format": 2}, " ".join(said)


def planned(study, tables, quick=True):
    plan = read_plan(upgraded(tables)[0])
    return Setup(catalogue.make_plan(study, quick=quick, plan=plan).studies[study])


def leaves(tables, way=()):
    for key, value in tables.items():
        if isinstance(value, dict):
            yield from leaves(value, (*way, key))
        else:
            yield (*way, key), value


def cycle(formats):
    return {
        "values": list("uvwxyz"),
        "formats": [
            {
                "line": f"{number}: {{start}} {{wording}} {{result}}",
                "wordings": {"0": ["is"], "1": ["a", "b"]},
            }
            for number in range(formats)
        ],
    }


def test_a_plan_of_format_2_changes_only_where_a_criterion_has_moved(everything):
    plan = {**everything, "format": 2}
    today, said = upgraded_plan(plan)
    assert {way[1].rpartition(".")[0] for way, _ in set_of(plan) ^ set_of(today)} == {
        "turns.compose",
        "turns.sum",
    }
    assert said and all("goes to turns.sum." in sentence for sentence in said)


def set_of(tables):
    return {(way, repr(value)) for way, value in leaves(tables)}


def test_a_plan_that_names_a_split_claim_reaches_its_successors():
    claims = {
        "facts.handoff": {"criteria": {"held": {"at_least": 0.4}}},
        "stream.editor": {"criteria": {"kept": {"at_most": 0.3}, "change": {"below": -0.1}}},
        "turns.compose.days": {"criteria": {"answered": {"at_least": 0.2}, "landed": {"at_least": 0.7}}},
        "halfsteps.hours": {"gates": {"neighbours": {"at_least": 0.3}}},
    }
    with pytest.warns(CasebackWarning) as said:
        studies = catalogue.make_plan(plan=read_plan({"format": 2, "claims": claims})).studies
    asks = {
        (id, name): criterion.requirement
        for study in studies.values()
        for id, claim in study.claims.items()
        for name, criterion in claim.criteria.items()
    }
    assert (
        asks["facts.handoff.capitals", "held"] == asks["facts.handoff.past_tenses", "held"] == "at least 0.4"
    )
    assert (asks["stream.editor.norm", "kept"], asks["stream.editor.answers", "change"]) == (
        "at most 0.3",
        "below -0.1",
    )
    assert (asks["turns.sum.days", "answered"], asks["turns.sum.hours", "answered"]) == (
        "at least 0.2",
        "at least 0.5",
    )
    assert studies["halfsteps"].settings["accuracy"] == 0.3 and "goes to turns.sum.days" in str(
        said[0].message
    )


def test_every_key_is_kept_or_has_a_sentence(everything):
    before = copy.deepcopy(everything)
    plan, said = upgraded(everything)
    assert everything == before
    today = dict(leaves(plan))
    gone = {way[:4] for way, value in leaves(everything) if today.get(way) != value}
    spans = [id for id in everything["claims"] if id.startswith("use.span.")]
    sums = {("claims", id, "criteria", "answered") for id in everything["claims"] if "compose" in id}
    assert gone == sums | {("claims", id, "gates", gate) for id in spans for gate in ("plain", "shift")}
    assert all(f'claims."{id}".{part}.{name} is' in said for _, id, part, name in gone)

    studies = catalogue.make_plan(plan=read_plan(plan)).studies
    assert len(studies) == 12
    for name, study in studies.items():
        tables = dict(leaves(study.stimuli | {"settings": study.settings}))
        assert dict(leaves(everything[name])).items() <= tables.items()


def test_junk_anywhere_passes_through(everything):
    ways = {way[:length] for way, _ in leaves(everything) for length in range(1, len(way) + 1)}
    for way in ways:
        for junk in (None, "text", 7, True, [[], {1: 2}], {1: object()}):
            tables = junk
            for key in reversed(way):
                tables = {key: tables}
            today = dict(leaves(upgraded(tables)[0]))
            moves = len(way) >= 4 and (way[1].startswith("use.span.") or way[2:4] == ("criteria", "answered"))
            if not moves:
                assert all(today[place] is value for place, value in leaves(tables))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"claims": {"use.span.{}": {"gates": {"shift": 0.5}}}}, "gates.shift"),
        ({"claims": {"faces.{}": {"parameters": {"depth": "deep"}}}}, "parameters.depth"),
        ({"faces": {"cycles": {"own": cycle(9)}}, "turns": {"settings": 3}}, "turns.settings"),
    ],
)
def test_a_mistake_gets_its_usual_message(tables, message):
    with pytest.raises(CasebackError, match=message):
        planned("use", tables)


def test_a_swap_keeps_the_threshold_of_its_gate():
    tables = {"claims": {"use.span.{}": {"gates": {"shift": {"at_least": 0.8}, "plain": {"at_least": 0.9}}}}}
    assert planned("use", tables).claims["use.span.days"].gates["edited"].at_least == 0.8


@pytest.mark.parametrize("id", ["faces.{}", "turns.step.days", "halfsteps.{}", "languages.computed.es"])
def test_a_depth_that_was_fixed_is_not_chosen(id):
    tables, study, judged = (
        {"claims": {id: {"parameters": {"depth": 0.5}}}},
        id.split(".")[0],
        id.format("days"),
    )
    depths = [
        selection.chosen_depth({3: 1.0}, 20, planned(study, plan).claims[judged].parameters)
        for plan in (tables, {})
    ]
    assert depths == [10, 3] and "to keep your depth" in upgraded(tables)[1]


def test_nor_is_the_depth_of_the_edits():
    settings = planned("use", {"use": {"settings": {"depth": 0.5}}}).settings
    assert selection.chosen_depth({3: 1.0}, 20, settings) == 10


@pytest.mark.parametrize(
    ("bounds", "accuracy"),
    [
        ({"at_least": 0.3}, 0.3),
        ({"at_least": False, "above": 0.4}, 0.4),
        ({"at_least": 0}, 0.001),
        ({"at_least": 0.9}, 0.6),
        ({"above": 0.2}, 0.6),  # The built-in bound still holds.
    ],
)
def test_no_wording_is_screened_out_that_a_gate_lets_in(bounds, accuracy):
    for study, id, gate in (
        ("turns", "turns.land.{}", "shift"),
        ("languages", "languages.computed.de", "answered"),
    ):
        assert planned(study, {"claims": {id: {"gates": {gate: bounds}}}}).settings["accuracy"] == accuracy


@pytest.mark.parametrize("study", ["faces", "turns"])
def test_nor_one_that_is_to_be_edited(study):
    assert planned(study, {"use": {"settings": {"accuracy": 0.25}}}).settings["accuracy"] == 0.25


@pytest.mark.parametrize("formats", [2, 3, 9, 25])
def test_every_wording_of_the_user_s_is_asked(formats):
    sets = [{"format": 1, "lower": 1, "wordings": [f"{n}a", f"{n}b", f"{n}c"]} for n in range(2 * formats)]
    language = {"name": "Own", "cycle": "own", "cycles": {"own": cycle(formats)}}
    tables = {
        "faces": {"cycles": {"own": cycle(formats)}},
        "halfsteps": {"halfsteps": {"own": sets}},
        "languages": {"languages": {"own": language}},
    }
    plan = read_plan(upgraded(tables)[0])
    setups = {
        name: Setup(study)
        for name, study in catalogue.make_plan("clocks", quick=True, plan=plan).studies.items()
    }
    for lines in (
        cycles.lines(setups["faces"], [1]),
        cycles.lines(setups["turns"], [1]),
        halfsteps.lines(setups["halfsteps"]),
        languages.lines(setups["languages"], languages.Language(**language)),
    ):
        assert len(set(selection.wordings(lines[lines.cycle == "own"]))) == 2 * formats


def test_that_never_lowers_a_full_run_s_wordings():
    tables = {"faces": {"cycles": {"own": cycle(3)}}}
    assert planned("faces", tables, quick=False).settings == planned("faces", {}, quick=False).settings


def test_a_replaced_template_is_the_only_one_asked(everything):
    relations, kinds = (
        {name: {"template": "Mine: {} is"} for name in entries}
        for entries in (everything["facts"]["relations"], everything["lens"]["kinds"])
    )
    assert set(facts.subjects(planned("facts", {"facts": {"relations": relations}})).wording) == {
        "Mine: {} is"
    }
    assert {item.wording for item in lens.items(planned("lens", {"lens": {"kinds": kinds}}))} == {
        "Mine: {} is"
    }


def test_a_replaced_carrier_is_said_to_have_company():
    assert "concepts.rewordings" in upgraded({"concepts": {"carrier": "Le mot {}"}})[1]


def test_the_hours_may_have_other_values():
    values = [f"{hour}h" for hour in range(12)]
    lines = cycles.lines(planned("faces", {"faces": {"cycles": {"hours": {"values": values}}}}), [0])
    assert set(values) <= set(lines.answer)


def test_the_saved_plan_is_accepted_with_every_example_switched_on(saved):
    text = re.sub(r"^# (?!files)", "", (saved / "plan.toml").read_text(encoding="utf-8"), flags=re.MULTILINE)
    plan = catalogue.make_plan(["inside", "clocks"], plan=read_plan(upgraded(tomllib.loads(text))[0]))
    claims = {id for study in plan.studies.values() for id in study.claims}
    assert {"manifolds.ranks", "steering.heat", "halfsteps.compass", "languages.stated.it"} <= claims


@pytest.mark.slow
def test_the_saved_plan_runs(saved):
    plan, _ = upgraded(tomllib.loads((saved / "plan.toml").read_text(encoding="utf-8")))
    run = pages.small_run(saved / "out", plan=plan)
    assert not run.failed and run.finding("faces.compass").estimate > 0

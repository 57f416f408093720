"""What every built-in claim must have, and what a plan of format 1 must still get."""

import pytest

from caseback.inputs.plans import PlanFile, read_plan
from caseback.planning import catalogue
from caseback.planning.registering import register

STUDIES = catalogue.make_plan(list(catalogue.installed())).studies
CLAIMS = {id: claim for study in STUDIES.values() for id, claim in study.claims.items()}
# The hashes of the full and the quick plan of all twelve studies, as the release of format 1 made them.
RELEASED = {
    False: "c08dc49ede9cda08bcba4638cc988c7b2d48351d760c7860212365a6440cb4a1",
    True: "6299bad114b16bae0d629e0294c914c4a58276b5285683208468d87742ca2893",
}


def test_every_causal_or_representational_claim_has_a_control():
    assert [
        id for id, claim in CLAIMS.items() if claim.evidence != "descriptive" and not claim.controls
    ] == []


def test_every_study_with_a_descriptive_claim_captures_the_twin():
    describing = {id.partition(".")[0] for id, claim in CLAIMS.items() if claim.evidence == "descriptive"}
    assert [name for name in describing if not STUDIES[name].twin] == []


def test_every_claim_with_a_threshold_says_which_key_of_a_plan_gives_more_items():
    keys = {f"{name}.settings.{key}" for name, study in STUDIES.items() for key in study.settings}
    keys |= {f"{name}.{table}" for name in STUDIES for table in catalogue.find(name).read("stimuli")}
    judged = [id for id, claim in CLAIMS.items() if any(c.thresholds for c in claim.criteria.values())]
    assert [id for id in judged if not CLAIMS[id].more or set(CLAIMS[id].more) - keys] == []


@pytest.mark.parametrize("quick", RELEASED)
def test_a_plan_of_format_1_is_what_it_was(quick):
    plan = catalogue.make_plan(["inside", "clocks"], quick=quick, plan=PlanFile(format=1))
    assert plan.digest == RELEASED[quick]


def test_no_threshold_or_setting_of_format_1_has_moved_or_gone():
    for name, then in catalogue.make_plan(["inside", "clocks"], plan=PlanFile(format=1)).studies.items():
        assert then.settings.keys() <= STUDIES[name].settings.keys()
        for id, claim in then.claims.items():
            assert (claim.rule, CLAIMS[id].rule) == ("estimate", "bound")
            for key, criterion in claim.criteria.items():
                assert CLAIMS[id].criteria[key].requirement == criterion.requirement


@pytest.mark.parametrize(("registered", "run"), [(1, 1), (2, 2), (2, 1), (1, 2)])
def test_changing_the_format_after_registering_makes_the_claims_exploratory(tmp_path, registered, run):
    path = tmp_path / "plan.toml"
    path.write_text(f'format = {registered}\nstudies = ["lens"]\n', encoding="utf-8")
    assert register(path).format == registered
    path.write_text(f'format = {run}\nstudies = ["lens"]\n', encoding="utf-8")
    claim = catalogue.make_plan(plan=read_plan(path)).studies["lens"].claims["lens.sudden"]
    assert claim.registered == (registered == run)
    assert claim.registered or "under the rule" in claim.change

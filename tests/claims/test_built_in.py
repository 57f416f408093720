"""What every built-in claim must have."""

from caseback.planning import catalogue

STUDIES = catalogue.make_plan(list(catalogue.installed())).studies
CLAIMS = {id: claim for study in STUDIES.values() for id, claim in study.claims.items()}


def test_every_causal_or_representational_claim_has_a_control():
    assert [
        id for id, claim in CLAIMS.items() if claim.evidence != "descriptive" and not claim.controls
    ] == []


def test_every_study_with_a_descriptive_claim_captures_the_twin_or_compares_with_the_base():
    describing = {id.partition(".")[0] for id, claim in CLAIMS.items() if claim.evidence == "descriptive"}
    alone = [name for name in describing if "base" not in STUDIES[name].beside]
    assert [name for name in alone if "twin" not in STUDIES[name].roles] == []


def test_every_claim_with_a_threshold_says_which_key_of_a_plan_gives_more_items():
    keys = {f"{name}.settings.{key}" for name, study in STUDIES.items() for key in study.settings}
    keys |= {f"{name}.{table}" for name in STUDIES for table in catalogue.find(name).stimuli}
    judged = [id for id, claim in CLAIMS.items() if any(c.thresholds for c in claim.criteria.values())]
    assert [id for id in judged if not CLAIMS[id].more or set(CLAIMS[id].more) - keys] == []

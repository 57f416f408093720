"""A plan that names a prefix reaches every claim under it."""

import pytest

from caseback.claims.plan import Claim
from caseback.errors import CasebackError
from caseback.inputs.plans import read_plan
from caseback.planning import catalogue
from caseback.studies.study import Study


def claim(criterion):
    criteria = {criterion: {"statistic": criterion, "at_least": 0.5}}
    return Claim(
        statement="It holds of {}.", evidence="descriptive", criteria=criteria, depth="", unit="items"
    )


def floors(claims, kinds=("capitals", "past tenses")):
    study = Study(
        "toy",
        {"toy.kind.{}": claim("share"), "toy.pair.first": claim("kept"), "toy.pair.second": claim("change")},
        None,
        None,
        stimuli={"kinds": list(kinds)},
        each={"toy.kind.{}": "kinds"},
        worded=["kinds"],
    )
    planned = catalogue.make_plan(study, plan=read_plan({"claims": claims})).studies["toy"]
    return {id: next(iter(claim.criteria.values())).at_least for id, claim in planned.claims.items()}


def bound(name, value):
    return {"criteria": {name: {"at_least": value}}}


def test_a_prefix_reaches_each_kind_and_yields_to_a_whole_id():
    found = floors({"toy.kind": bound("share", 0.2), "toy.kind.capitals": bound("share", 0.9)})
    assert (found["toy.kind.capitals"], found["toy.kind.past_tenses"], found["toy.pair.first"]) == (
        0.9,
        0.2,
        0.5,
    )


def test_each_criterion_goes_to_the_claim_that_has_it():
    found = floors({"toy.pair": {"criteria": {"kept": {"at_least": 0.1}, "change": {"at_least": 0.3}}}})
    assert (found["toy.pair.first"], found["toy.pair.second"]) == (0.1, 0.3)


@pytest.mark.parametrize(
    ("claims", "message"),
    [
        ({"toy.pair": bound("kpt", 0.1)}, "no key 'kpt'.*'kept'"),
        ({"toy.pai": {}}, "no claim 'toy.pai'"),
        ({"toy": {"pair": {}}}, "in quotes"),
        ({"toy.kind": {"criteria": 3}}, "criteria"),
    ],
)
def test_a_mistake_under_a_prefix_is_refused(claims, message):
    with pytest.raises(CasebackError, match=message):
        floors(claims)


def test_two_names_that_would_share_an_id_are_refused():
    with pytest.raises(CasebackError, match=r"both give the claim toy\.kind\.a_b"):
        floors({}, ["a b", "a/b"])

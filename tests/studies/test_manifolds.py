import judging
import numpy as np
import pytest
import tiny
import xarray as xr
from judging import headline

from caseback import CasebackError
from caseback.planning import catalogue
from caseback.report.writing import figures_of
from caseback.studies.manifolds import design
from caseback.studies.manifolds.analyse import number_line, orders_for

STEPS = 2 * np.pi * np.arange(12) / 12
RING, LINE = np.column_stack([np.cos(STEPS), np.sin(STEPS)]), np.outer(STEPS, [1, 0])
VALUES = np.arange(100)


def own_plan(name="own", **entry):
    setup = judging.planned("manifolds", {"sets": {name: entry}})
    claim = setup.claims["manifolds.months"].model_copy(update={"subject": name})
    claims = {f"manifolds.{name}": claim, "manifolds.numbers": setup.claims["manifolds.numbers"]}
    return type(setup)(setup.plan.model_copy(update={"claims": claims}))


def states(rng, layout):
    """[carrier, word, depth, width]: one state for all at depth 0, noise at 1, and `layout` too at 2."""
    words = rng.normal(size=(len(layout), 3, 150)) * [[0], [1], [0.3]]
    words[:, 2] += layout @ rng.normal(size=(layout.shape[1], 150))
    return words + 5 * rng.normal(size=(6, 1, 3, 150))


def planted(shape, layout, twin_layout=None, numbers=None, pieces=None):
    """Unless their `pieces` [word, piece] are given, the words share a token in pairs."""
    rng = np.random.default_rng(0)
    setup = own_plan(shape=shape, words=[f"w{index}" for index in range(len(layout))])
    digits = np.hstack([np.eye(10)[VALUES // 10], np.eye(10)[VALUES % 10]])
    sides = {
        "manifolds": (layout, digits if numbers is None else np.column_stack([digits, numbers])),
        "manifolds.twin": (0 * layout if twin_layout is None else twin_layout, digits),
    }
    pieces = np.arange(len(layout))[:, None] // 2 if pieces is None else pieces
    spelt = design.spelt("own", np.tile(pieces, (6, 1, 1)))
    captures = {
        side: xr.merge(
            [spelt, design.stored("own", states(rng, points)), design.stored("numbers", states(rng, counted))]
        )
        for side, (points, counted) in sides.items()
    }
    return judging.judged("manifolds", judging.holding(setup, captures))


@pytest.mark.parametrize(
    ("shape", "layout", "words"),
    [
        ("ring", RING, "lie on a ring"),
        ("line", LINE, "their order along a line"),
        (
            "ring",
            np.column_stack([np.cos(STEPS / 2), 0.7 * np.cos(STEPS)]),
            "along a line more than round a ring",
        ),
    ],
)
def test_a_planted_order_is_found_at_its_depth_and_named_rightly(shape, layout, words):
    outcome = planted(shape, layout)
    finding = outcome.findings["manifolds.own"]
    assert (finding.verdict, finding.depth, finding.details["depths"]) == ("supported", 2, 2)
    assert words in headline(outcome, "manifolds.own")


@pytest.mark.parametrize(
    ("pieces", "orders", "exact"),
    [
        ([[n, -1] for n in range(6)], 360, True),
        ([[9, n] for n in range(6)], 360, True),
        ([*([n, -1] for n in range(5)), [7, 8]], 120, True),
        ([*([n, -1] for n in range(3)), [3, 4], [5, 6], [7, 8]], 360, False),
        ([*([n, -1] for n in range(5)), [7, 0]], 360, False),
    ],
)
def test_relabelings_are_exact_only_among_words_of_one_length_that_share_no_token(pieces, orders, exact):
    kinds = design.length_kinds("own", design.spelt("own", np.array([pieces] * 2)))
    found, is_exact = orders_for(6, False, kinds, np.random.default_rng(0))
    assert (len(found), is_exact) == (orders, exact)


@pytest.mark.parametrize("shape", ["ring", "line"])
def test_a_shuffled_ring_is_not_ordered_and_digits_are_not_a_line(shape):
    outcome = planted(shape, np.random.default_rng(0).permutation(RING))
    assert [finding.verdict for finding in outcome.findings.values()] == ["inconclusive", "refuted"]
    assert "are not shown to lie in order" in headline(outcome, "manifolds.own")


def test_an_order_that_the_twin_has_too_is_not_supported():
    outcome = planted("ring", RING, twin_layout=RING)
    assert outcome.findings["manifolds.own"].verdict == "inconclusive"
    assert "not clearly the untrained twin" in headline(outcome, "manifolds.own")


def test_the_number_line_s_interval_widens_when_one_carrier_blurs_it():
    rng = np.random.default_rng(0)
    line = VALUES[:, None, None] / 30 + rng.normal(0, 0.1, (6, 100, 1, 4))
    clear = number_line(design.stored("numbers", line), 0, 0.01)
    line[-1] += rng.normal(0, 2, line.shape[1:])
    blurred = number_line(design.stored("numbers", line), 0, 0.01)
    assert clear.bounds[0] > 0.95 and blurred.bounds[0] < 0.8 < blurred.value
    assert number_line(design.stored("numbers", line[:3]), 0, 0.01).bounds is None


def test_a_planted_number_line_is_found_with_the_depth_that_builds_it():
    outcome = planted("line", LINE, numbers=VALUES / 20)
    finding, digits = outcome.findings["manifolds.numbers"], outcome.analysis.tables.numbers.line.digits
    assert (finding.verdict, finding.details["built"]) == ("supported", 2)
    assert 0.8 < finding.criteria["r2"].bounds[0] <= finding.estimate
    assert finding.details["singly"] > finding.estimate
    assert digits[digits.depth == 1].value.max() < 0.3
    assert digits[digits.depth == 2].value.min() > 0.5


@pytest.mark.parametrize(
    ("shape", "count", "reason"),
    [
        ("ring", 3, "a ring in any order"),
        ("ring", 5, "only 12 distinct rings"),
        ("line", 4, "only 12 distinct lines"),
    ],
)
def test_a_set_too_small_for_any_p_is_untestable_and_still_drawn(shape, count, reason):
    outcome = planted(shape, RING[:count])
    assert outcome.findings["manifolds.own"].verdict == "untestable"
    assert reason in outcome.findings["manifolds.own"].reason
    assert figures_of(outcome)["manifolds.own"].to_dict()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"words": ["a", "b"]}, "at least 3"),
        ({"words": ["a", "b", "a "]}, "'a' is there twice"),
        ({"shape": "spiral"}, "'ring' or 'line'"),
        ({"carriers": ["It is {}", "no slot"]}, "needs one {}"),
        ({"carriers": ["It is {}", "{} is first"]}, "text before it"),
        ({"name": "numbers"}, "is taken"),
    ],
)
def test_a_malformed_set_is_refused_by_name(changes, message):
    with pytest.raises(CasebackError, match=message) as refusal:
        design.checked(own_plan(**{"name": "own", "shape": "line", "words": list("abcde")} | changes).stimuli)
    assert changes.get("name", "own") in str(refusal.value)


def test_an_untrained_model_has_no_order_and_every_figure():
    setup = judging.captured("manifolds", tiny.model("llama"), judging.planned("manifolds"))
    outcome = judging.judged("manifolds", setup)
    assert {finding.verdict for finding in outcome.findings.values()} == {"inconclusive", "refuted"}
    assert len([chart.to_dict() for chart in figures_of(outcome).values()]) == 14
    assert setup.captures["manifolds"].sizes["prompt"] == 6 * (12 + 7 + 26 + 7 + 7 + 6) + 10 * 100


@pytest.mark.slow
def test_smollm2_has_the_calendar_in_its_embedding_and_builds_the_number_line(smollm2):
    stimuli = catalogue.find("manifolds").stimuli
    setup = judging.planned("manifolds", {"sets": {n: stimuli["sets"][n] for n in ("months", "weekdays")}})
    claims = {
        id: claim for id, claim in setup.claims.items() if claim.subject in ("months", "weekdays", None)
    }
    setup = type(setup)(setup.plan.model_copy(update={"claims": claims}))
    found = judging.judged("manifolds", judging.captured("manifolds", smollm2, setup)).findings
    assert [found[f"manifolds.{name}"].details["first_ordered"] for name in ("months", "weekdays")] == [0, 0]
    numbers = found["manifolds.numbers"]
    assert numbers.details["embedding_r2"] < 0
    assert numbers.verdict == "supported"
    assert numbers.details["built"] > 0

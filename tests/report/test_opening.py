"""The first screen's rules, and the quantity behind each number."""

from dataclasses import replace

import pandas as pd
import pytest
from judging import render
from pages import words

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim, Criterion
from caseback.claims.verdict import judge
from caseback.maths.intervals import Estimate
from caseback.maths.nulls import Control
from caseback.planning import catalogue
from caseback.report import opening, stack, traces
from caseback.report.brief import in_brief
from caseback.report.draft import Draft
from caseback.report.wording import Words
from caseback.studies.notes import Example, Landmark, Notes
from caseback.studies.study import Wording

CLAIM = Claim(
    statement="It holds in this language.",
    evidence="causal",
    criteria={"share": Criterion(statistic="share that holds", at_least=0.5)},
    controls={"donor": "a third subject"},
    depth="The first depth that reaches the plan's `level`.",
    unit="pairs",
    parameters={"level": 0.7},
    rule="bound",
)
MEASURED = Measurement(
    {"share": Estimate(0.839, (0.7, 0.9))},
    {"donor": Control(0.3, 0.01)},
    n=12,
    depth=3,
    details={"block": 2, "log_odds": 1.5},
)
FINDING = judge("a.b", "a", CLAIM, MEASURED, [])


def worded(claim, finding, written, *readings):
    return Words(claim, finding, Wording(claims={finding.id: written}), *readings)


def finding(study, number, verdict, **changes):
    return FINDING.model_copy(
        update={"id": f"{study}.{number}", "study": study, "verdict": verdict} | changes
    )


def chosen(findings):
    return [own.id for own in opening.chosen_findings([own] for own in findings)]


def test_the_rule_picks_the_same_claims_if_passes_and_refutations_change_places():
    verdicts = ["supported"] * 5 + ["refuted", "inconclusive", "untestable"]
    findings = [
        finding(study, n, verdicts[(3 * i + n) % 8]) for i, study in enumerate("abcdefghi") for n in range(3)
    ]
    other = {"supported": "refuted", "refuted": "supported"}
    swapped = [own.model_copy(update={"verdict": other.get(own.verdict, own.verdict)}) for own in findings]
    picked = opening.chosen_findings([own] for own in findings)
    assert chosen(findings) == chosen(swapped)
    assert len({own.study for own in picked}) == len(picked) == 7
    assert [own.verdict for own in picked] == ["supported", "refuted"] * 3 + ["supported"]


def test_registered_and_causal_findings_come_first_and_undecided_ones_never():
    findings = [
        finding("a", 0, "supported", registered=False),
        finding("b", 0, "supported", evidence="descriptive"),
        finding("c", 0, "inconclusive"),
        finding("d", 0, "supported"),
    ]
    assert chosen(findings) == ["d.0", "b.0", "a.0"]


def test_a_family_offers_one_finding_and_that_is_no_exception():
    verdicts = ["inconclusive"] * 4 + ["refuted", "supported", "supported", "untestable"]
    family = [finding("a", number, verdict) for number, verdict in enumerate(verdicts)]
    assert [own.id for own in opening.chosen_findings([family, [finding("a", 9, "refuted")]])] == [
        "a.5",
        "a.9",
    ]
    assert opening.tally(family) == (
        "It is one of 8 such claims: 2 supported, 1 refuted, 4 inconclusive and 1 untestable."
    )
    assert opening.tally(family[5:7]).endswith("2 such claims: all supported.") and not opening.tally(
        family[:1]
    )


def test_the_terminal_gets_what_the_page_opens_with(run):
    report, lines = run.parts(), in_brief(run.manifest, run.record)
    assert {"faces.days", "faces.hours"} <= {own.id for own in report.family("faces.months")}
    assert len({report.claims[own.id].general(own.id) for own in report.chosen}) == len(report.chosen) > 2
    for own, line in zip(report.chosen, lines, strict=False):
        assert line.startswith("".join(text for text, _ in report.words[own.id].plain))
        assert line.endswith(own.caveat or ".")
    assert len(lines) == len(report.chosen) + 1 and " cannot " in lines[-1]


def test_an_untestable_claim_gives_its_first_shut_gate_in_plain_words():
    gates = {
        "shift": Criterion(statistic="accuracy on a shift of one, in the best wording", at_least=0.6),
        "wordings": Criterion(statistic="answered wordings in the judged half", at_least=2),
        "own": Criterion(statistic="things of my own", at_least=3),
    }
    claim = CLAIM.model_copy(update={"gates": gates})

    def obstacle(**measured):
        found = judge("turns.step.{}", "turns", claim, Measurement(gates=measured), [])
        return Words(claim, found, catalogue.find("turns").wording).obstacle

    assert obstacle(shift=0.57, wordings=0, own=0) == (
        "Even in its best wording, the model answers 57% of the shifts of one. A fair test needs 60%."
    )
    assert "too few of the wordings: none" in obstacle(shift=0.7, wordings=0, own=0)
    assert obstacle(shift=0.7, wordings=2, own=1).startswith("Things of my own: 1, where")


@pytest.mark.parametrize(
    ("estimate", "p", "said"),
    [
        (
            Estimate(0.56, bounds=(0.43, 0.69)),
            0.01,
            "at least 0.6 (share landed), and it could be anything from 0.430",
        ),
        (Estimate(1, bounds=(0.22, 1)), 0.01, "could be anything from 0.220 to 1."),
        (Estimate(0.56, (0.4, 0.72), (0.43, 0.69)), 0.01, "could be anything from 0.400 to 0.720."),
        (Estimate(1, items=1), 0.01, "its estimate of 1 rests on too few independent items"),
        (Estimate(0.3, (0.2, 0.4), items=4), 0.01, "rests on too few independent items: a verdict takes 5"),
        (Estimate(0.3), 0.01, "its estimate of 0.300 has no interval that could refute it."),
        (Estimate(0.9, bounds=(0.8, 1)), 0.3, "does not clearly beat its control: shuffled labels."),
        (Estimate(0.9, bounds=(0.8, 1)), 0.01, None),
        (Estimate(0.2, bounds=(0.1, 0.3)), 0.3, None),
    ],
)
def test_an_inconclusive_claim_says_what_is_in_doubt(estimate, p, said):
    criteria = {"landed": Criterion(statistic="share landed", at_least=0.6)}
    changed = {
        "criteria": criteria,
        "controls": {"shuffled": "shuffled labels"},
        "gates": {},
        "rule": "bound",
    }
    claim = CLAIM.model_copy(update=changed)
    measured = Measurement({"landed": estimate}, {"shuffled": Control(0.14, p)})
    doubt = Words(claim, judge("a.b", "a", claim, measured, [])).doubt
    assert said in doubt if said else doubt == ""


@pytest.mark.parametrize(("twin", "mentioned"), [(-1e-7, False), (-0.1, True)])
def test_a_twin_that_has_the_right_sign_by_a_hair_is_no_caveat(twin, mentioned):
    claim = CLAIM.model_copy(update={"criteria": {"change": Criterion(statistic="change", below=0)}})
    measured = replace(MEASURED, estimates={"change": Estimate(-0.2, (-0.3, -0.1))}, twin={"change": twin})
    found = judge("a.b", "a", claim, measured, [])
    assert ("twin" in Words(claim, found).caveat) == mentioned


def test_tasks_that_share_a_verb_are_said_once():
    cannot = {"a": "add days", "b": "add months", "c": "add days in French", "d": "copy", "e": "add hours"}
    assert list(map(str, opening.inabilities(cannot))) == ["add days, months or hours", "copy"]
    (many,) = opening.inabilities({name: f"name {name}" for name in "abcdef"})
    assert str(many) == "name a, b, c or 3 others"


@pytest.mark.parametrize(
    ("where", "place", "spans"),
    [
        ({"at": [9]}, "block 9", [(9, 10)]),
        ({"at": range(8, 11), "axis": "depth"}, "depths 8–10", [(8, 10)]),
        ({"heads": [(6, 9), (5, 5)]}, "heads 5.5 and 6.9", [(5, 7)]),
        (
            {"heads": [(5, 1), (5, 5), (7, 2)], "mlps": [8]},
            "3 heads and 1 MLP in blocks 5 and 7–8",
            [(5, 6), (7, 9)],
        ),
        ({"at": [1, 3, 5]}, "3 of blocks 1–5", [(1, 2), (3, 4), (5, 6)]),
    ],
)
def test_a_landmark_is_drawn_where_its_words_say(where, place, spans):
    (mark,) = stack.marks([Landmark("a.b", "Here", **where)], {"a.b": FINDING})
    assert (mark.place, mark.spans) == (place, spans)


def test_marks_on_one_head_share_it():
    offered = [
        Landmark("a.b", "Few", heads=[(1, 0), (2, 3)]),
        Landmark("a.b", "More", heads=[(1, 0)], mlps=[1]),
    ]
    few, more = drawn = stack.marks(offered, {"a.b": FINDING})
    assert list(few.cells(drawn)) == [(1, 0, 0, 2), (2, 3, 0, 1)]
    assert list(more.cells(drawn)) == [(1, 0, 1, 2), (1, None, 0, 1)] and more.parts == "head 1.0, MLP 1"


def test_every_study_keeps_a_landmark_and_marks_that_meet_get_lanes_of_their_own():
    findings = {f.id: f for f in (finding("a", 0, "supported"), finding("b", 0, "refuted"))}
    findings["c.0"] = finding("c", 0, "untestable")
    offered = [Landmark("a.0", "Many", [2])] * 20 + [Landmark(id, "One", [9]) for id in ("b.0", "c.0")]
    top, *rest = stack.marks(offered, findings)
    assert (top.landmark.claim, top.lane) == ("b.0", 0)
    assert [mark.lane for mark in rest] == list(range(stack.MOST_LANDMARKS - 1))


@pytest.mark.parametrize(
    "where", [{"at": [12]}, {"at": [-1]}, {"at": [13], "axis": "depth"}, {"heads": [(0, 4)]}]
)
def test_a_landmark_outside_the_model_is_a_fault(where):
    with pytest.raises(ValueError, match="outside the model"):
        stack.check(Landmark("a.b", "Here", **where), ["a.b"], blocks=12, heads=4)


def test_each_number_of_a_sentence_is_traced_to_its_own_quantity():
    written = {
        "supported": """It holds {{ 'nowhere' if not block else 'at block ' ~ block }}:
            {{ share | percent }} against {{ finding.controls.donor.null }},
            from {{ before | number(2) }} (at 95%) in {{ finding.n }}.""",
        "numbers": {
            "block": "the first block",
            "before": "the share at block {{ block - 1 }}",
            "absent": "{{ absent }}",
        },
    }
    said = worded(CLAIM, FINDING, written, {"before": Estimate(0.83, (0.6, 0.95))})
    assert said.sentence == "It holds at block 2: 84% against 0.3, from 0.83 (at 95%) in 12."
    numbers = [
        token
        for word in traces.traced_words(traces.said(said).pieces)
        for token in word
        if token.key is not None
    ]
    assert numbers == [
        ("2", "readings.block"),
        ("84%", "criteria.share"),
        ("0.3", "controls.donor"),
        ("0.83", "readings.before"),
        ("95%", ""),
        ("12", "n"),
    ]
    quantities = traces.quantities(said)
    assert quantities["readings.before"] == traces.Quantity(
        "the share at block 1", "0.830", ("95% interval 0.600 to 0.950",)
    )
    assert "log" not in str(quantities) and "`" not in str(quantities) and "level (0.7)" in str(quantities)


@pytest.mark.parametrize(
    ("written", "plain", "evidence"),
    [
        (
            {"supported": "The days lie on a ring: at depth {{ block }}."},
            "The days lie on a ring.",
            "At depth 2.",
        ),
        ({"supported": "At depth 3: a ring."}, "At depth 3: a ring.", ""),
        ({"supported": "It is so here: yes.", "plain": {"supported": "Yes."}}, "Yes.", "It is so here: yes."),
    ],
)
def test_a_heading_keeps_the_words_and_leaves_the_figures(written, plain, evidence):
    said = worded(CLAIM, FINDING, written)
    assert ["".join(text for text, _ in half) for half in (said.plain, said.evidence)] == [plain, evidence]


def test_a_statement_is_reworded_only_while_the_claim_is_as_registered():
    written = {"supported": "Yes.", "statement": "It holds in French."}
    assert worded(CLAIM, FINDING, written).statement == "It holds in French."
    assert (
        worded(CLAIM.model_copy(update={"change": "Reworded."}), FINDING, written).statement
        == CLAIM.statement
    )


def test_a_study_that_could_not_be_judged_is_a_few_lines_with_a_real_prompt(spare):
    (outcome,) = spare.outcomes
    assert {own.verdict for own in outcome.findings.values()} == {"untestable"}
    notes = Notes(
        cannot={"lens.sudden": "name capitals"},
        examples={"lens.sudden": Example("Spain: Madrid\n<b>France:", " the", " Paris")},
        prompts={"lens.sudden": pd.DataFrame({"guess": ["the"], "text": ["Only mine"]})},
    )
    page = render(spare.manifest, [replace(outcome, study=replace(outcome.study, notes=lambda *_: notes))])
    first_reading = words(page, "lens").partition("Each claim, and what could still be read")[0]
    assert "shallow cannot name capitals." in first_reading
    assert "<b>France: It said the; the answer is Paris." in first_reading
    assert "The model answers none of the prompts. A fair test needs 20." in first_reading
    assert len(first_reading.split()) < 90
    assert '<b>shallow cannot</b> <a href="#lens.sudden">name capitals</a>.' in " ".join(page.split())
    assert 'data-rows="lens.sudden.item.rows" open' in page and "Only mine" in page


def test_a_draft_has_the_finished_studies_and_names_the_rest(run):
    def having(*captures):
        return run.manifest.model_copy(update={"captures": {c: run.manifest.captures[c] for c in captures}})

    draft = Draft(run.folder)
    assert draft.page(having("lens")) is None  # Its twin is still to come.
    page = draft.page(having("lens", "lens.twin"))
    assert "This run is unfinished." in page and "Still to come: facts, stream" in page
    assert '<section id="lens"' in page and '<section id="facts"' not in page
    assert draft.page(having("lens", "lens.twin")) is None
    assert "unfinished" not in run.page.read_text(encoding="utf-8").partition("<main>")[0]


def test_the_interval_of_a_share_is_not_shown_to_pass_1():
    past = judge("a.b", "a", CLAIM, replace(MEASURED, estimates={"share": Estimate(0.9, (0.7, 1.1))}), [])
    shown = traces.quantities(worded(CLAIM, past, {"supported": "Yes.", "shares": ["share"]}))
    assert shown["criteria.share"].remarks == ("95% interval 0.700 to 1", "must be at least 0.5")


def test_a_model_with_no_heads_has_a_page(spare):
    model = spare.manifest.model.model_copy(update={"heads": 0})
    page = render(spare.manifest.model_copy(update={"model": model}), spare.outcomes)
    assert "<span>mixer</span>" in page and "0 heads" not in page

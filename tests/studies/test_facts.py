import numpy as np
import pytest
import tiny
import xarray as xr
from judging import captured, headline, holding, judged, planned
from scipy import special

import caseback
from caseback.methods.pairs import ROLES
from caseback.report.writing import figures_of
from caseback.studies.facts import design
from caseback.studies.facts.answers import Choice, Scorer
from caseback.studies.facts.examples import pair_maps
from caseback.studies.facts.ranking import Ranking
from caseback.trials import Logits, Trial

BLOCKS, HEADS = 10, 3
LAST, SUBJECT = ROLES.index("last"), ROLES.index("subject end")


def relation(count, template="The thing of {} is", prefix="s"):
    return {"template": template, "facts": [[f"{prefix}{n}", f"a{n}"] for n in range(count)]}


def setup_of(relations, **settings):
    return planned("facts", {"relations": relations}, **{"subjects": 40, "pairs": 60} | settings)


def planted(
    handoff=5,
    held=0.95,
    attention=5,
    mlp=(7, 0.6),
    first=0.95,
    mover=(0.8, 0.8),
    kept=0,
    wrong=0,
    setup=None,
    donor=0.5,
    spared=True,
):
    """A capture with these effects. `mover` is head 5.1's recovery in the choosing and the held-out half.

    A third subject recovers the share `donor` of each effect. `spared`: whether other heads lose no answer.
    """
    setup = setup or setup_of({"r": relation(40)})
    table, rng = design.subjects(setup), np.random.default_rng(0)
    members = design.pairs(table, setup.settings["pairs"])
    margins = np.where(members[:, 0] < wrong, -1.0, 1.0)
    usable = ~np.isin(members, design.failing(members, margins)).any(-1)
    dissected = design.dissected(members[usable], 20)

    def noise(*shape, everywhere=False):
        values = rng.normal(0, 0.01, (usable.sum(), *shape))
        values[~(dissected | everywhere)] = np.nan
        return values

    sweeps = {name: noise(BLOCKS, 5) for name in ("attention", "attention_window", "mlp", "mlp_window")}
    sweeps["state"] = noise(BLOCKS, 5, everywhere=True)
    sweeps["state"][:, :handoff, SUBJECT] += held
    sweeps["state"][:, handoff:, LAST] += 1
    sweeps["attention"][:, attention, LAST] += 0.7
    sweeps["mlp_window"][:, mlp[0], LAST] += mlp[1]
    heads = noise(BLOCKS, HEADS)
    heads[:, 5, 1] += np.take(mover, table.held_out.to_numpy()[members[usable, 0]].astype(int))
    variables = {
        name: ("subject", table[name].tolist()) for name in ("relation", "name", "answer", "held_out")
    }
    variables |= {name: (("patch", "block", "role"), values) for name, values in sweeps.items()}
    variables |= {
        "subject_text": ("subject", table.text.tolist()),
        "ranked_first": ("subject", np.ones(len(table), dtype=bool)),
        "members": (("pair", "side"), members),
        "margin": ("pair", margins),
        "usable": ("pair", usable),
        "dissected": ("patch", dissected),
        "first_writes": ("patch", noise() + first),
        "head_total": (("patch", "head_block", "head"), heads),
        "ablated_head": (("ablated", "place"), [[5, 1]]),
        "ablated_first": (("subject", "ablated"), np.arange(len(table))[:, None] < kept),
    }
    donated = {name: variables[name] for name in ("state", "attention", "mlp_window", "first_writes")}
    donated["head"] = "patch", heads[:, 5, 1]
    for name, (dims, values) in donated.items():
        variables[f"donor_{name}"] = dims, donor * values + noise(*values.shape[1:])
    variables["donor"] = "patch", design.donors(table, members[usable], members, rng)
    variables["other_first"] = ("scored", "other"), np.full((table.held_out.sum(), 39), spared)
    relations = setup.stimuli_as(design.Stimuli).relations
    variables["wording"] = "subject", table.wording.tolist()
    wordings = design.wordings(table, members, relations)
    variables["pair_wording"] = "pair", wordings
    variables["pair_text"] = "pair", list(map(str.format, wordings, table.name[members[:, 0]]))
    variables["pair_ids"] = ("pair", "pair_token"), members[:, :1]
    coords = {"block": range(BLOCKS), "role": list(ROLES), "head_block": range(BLOCKS), "head": range(HEADS)}
    return holding(setup, {"facts": xr.Dataset(variables, coords)})


def verdicts(outcome):
    for id in outcome.findings:
        assert headline(outcome, id).endswith(".")
    return {id.removeprefix("facts."): finding.verdict for id, finding in outcome.findings.items()}


def test_every_planted_effect_is_found_where_it_is():
    outcome = judged("facts", planted())
    assert set(verdicts(outcome).values()) == {"supported"}
    found = outcome.findings
    assert (found["facts.handoff"].details["block"], found["facts.handoff"].n) == (5, 40)
    assert (found["facts.mover_head"].details["head"], found["facts.mover_head"].n) == ("5.1", 20)
    assert found["facts.mlp_computes"].estimate == pytest.approx(0.6, abs=0.01)
    (row,) = outcome.analysis.tables.patched.by_relation
    assert row.subject + row.last + row.accuracy == pytest.approx([0.95, 0, 0, 1, 1, 0], abs=0.01)


@pytest.mark.parametrize(
    ("claim", "absent"),
    [
        ("handoff", {"handoff": 9, "attention": 9, "mlp": (9, 0.6)}),
        ("handoff", {"held": 0.4}),
        ("attention_moves", {"attention": 2}),
        ("mlp_computes", {"mlp": (7, 0.1)}),
        ("mlp_computes", {"mlp": (2, 0.6)}),
        ("first_block", {"first": 0.3}),
        ("mover_head", {"mover": (0.9, 0.2)}),
        ("bottleneck", {"kept": 40}),
    ],
)
def test_an_absent_effect_refutes_its_claim_and_no_other(claim, absent):
    found = verdicts(judged("facts", planted(**absent)))
    assert {name: verdict for name, verdict in found.items() if verdict != "supported"} == {claim: "refuted"}


def test_patches_that_only_destroy_the_answer_and_a_head_like_any_other_support_nothing():
    outcome = judged("facts", planted(donor=1.02, spared=False))
    assert set(verdicts(outcome).values()) == {"inconclusive"}
    assert all(result.cleared for f in outcome.findings.values() for result in f.criteria.values())


def test_a_finding_s_null_is_in_the_unit_of_its_estimate():
    nulls = {id.removeprefix("facts."): f.null for id, f in judged("facts", planted()).findings.items()}
    wanted = {"mlp_computes": 0.3, "first_block": 0.475, "mover_head": 0.4, "bottleneck": 1}
    assert nulls == pytest.approx(wanted | {"handoff": None, "attention_moves": None}, abs=0.02)


def test_an_effect_that_depends_on_the_wording_is_not_supported():
    rewordings = [f"Wording {n} of {{}} is" for n in range(3)]
    setup = planted(setup=setup_of({"r": relation(40) | {"rewordings": rewordings}}))
    read = setup.captures["facts"]
    read["first_writes"] = read.first_writes - 0.24 * (read.pair_wording.values == rewordings[0])
    finding = judged("facts", setup).findings["facts.first_block"]
    assert finding.criteria["recovery"].met and finding.verdict == "inconclusive"
    one_wording = holding(setup_of({"r": relation(40)}), {"facts": read})
    assert judged("facts", one_wording).findings["facts.first_block"].verdict == "supported"


def test_a_donor_has_a_third_answer_and_is_known_if_it_can_be():
    table = design.subjects(setup_of({"r": relation(8), "q": relation(2, prefix="t")}))
    members, rng = design.pairs(table, 60), np.random.default_rng(0)
    donors, few = design.donors(table, members, np.arange(3), rng), members[:, 0] >= 8
    assert few.any() and (donors[few] == -1).all() and set(donors[~few]) == {0, 1, 2}
    assert (donors[:, None] != members).all()


def test_with_no_third_answer_a_patch_has_no_control_and_is_untestable():
    setup = planted()
    read = setup.captures["facts"]
    read = read.drop_vars([name for name in read if name.startswith("donor_")])
    finding = judged("facts", holding(setup, {"facts": read})).findings["facts.first_block"]
    assert finding.verdict == "untestable" and "third answer" in finding.reason and finding.estimate > 0.9


def test_a_donor_s_recovery_is_measured_between_the_real_pair_s_ends(monkeypatch):
    monkeypatch.setattr(design, "failing", lambda members, margins: [])
    model, facts = tiny.model("gpt2"), [["France", "Paris"], ["Japan", "Tokyo"], ["Spain", "Madrid"]]
    relation = {"template": "The capital of {} is", "rewordings": ["The past tense of {} is"]}
    setup = setup_of(
        {"r": relation | {"facts": [*facts, ["Today", "Monday"]]}}, ablated_heads=1, other_heads=2
    )
    got = captured("facts", model, setup).captures["facts"]
    (a, b), donor, answer = got.members.values[-1], got.donor.values[-1], got.answer.values
    source, target, third = (f"The past tense of {got['name'].values[row]} is" for row in (a, b, donor))
    assert (got.pair_text.values[-1], got.third_subject_text.values[-1]) == (source, third)

    def difference(prompt):
        return -np.diff(model.score(prompt, [answer[a], answer[b]]).values).item()

    # The last block's state at the last token decides the output, which is then the donor's own.
    wanted = (difference(third) - difference(target)) / (difference(source) - difference(target))
    assert got.donor_state.sel(role="last").values[-1, -1] == pytest.approx(wanted, rel=0.01, abs=1e-3)


def test_a_near_miss_is_inconclusive():
    assert verdicts(judged("facts", planted(kept=24)))["bottleneck"] == "inconclusive"


def test_too_few_known_facts_close_the_gate_and_each_is_listed():
    outcome = judged("facts", planted(wrong=32))
    assert set(verdicts(outcome).values()) == {"untestable"}
    assert outcome.findings["facts.handoff"].criteria["held"].met
    unused = outcome.analysis.tables.unused
    assert len(unused) == 32 and all("at least as likely" in row.reason for row in unused)


def test_a_subject_in_several_relations_stays_in_one_half_and_counts_once():
    setup = setup_of({name: relation(8, name + " {} is") for name in "abc"})
    assert (design.subjects(setup).groupby("name").held_out.nunique() == 1).all()
    finding = judged("facts", planted(setup=setup)).findings["facts.handoff"]
    assert (finding.verdict, finding.gates["subjects"].value) == ("untestable", 8)


def test_a_subject_that_ends_its_prompt_has_no_handoff():
    setup = planted()
    setup.captures["facts"].state[:, :, SUBJECT] = np.nan
    found = verdicts(judged("facts", setup))
    assert (found["handoff"], found["mlp_computes"], found["mover_head"]) == ("untestable",) * 2 + (
        "supported",
    )


def test_the_built_in_budget_gives_each_relation_its_pairs_within_a_half():
    table = design.subjects(planned("facts", subjects=72))
    members = design.pairs(table, 198)
    source, target = (table.iloc[side].reset_index() for side in members.T)
    assert source.groupby("relation").size().tolist() == [2 * 66] * 3
    assert (source.held_out == target.held_out).all() and (source.relation == target.relation).all()
    assert (source.answer != target.answer).all()
    assert len(np.unique(members[design.dissected(members, 72)])) == 72


@pytest.mark.parametrize("sizes", [[50_000], [500] * 100, [2] * 500, [3, 5, 4000]])
def test_work_follows_the_budget_and_not_the_rows(sizes):
    table = design.subjects(
        setup_of({f"r{n}": relation(size, prefix=f"{n} ") for n, size in enumerate(sizes)})
    )
    assert len(table) == 40 and 0.4 <= table.held_out.mean() <= 0.6
    assert 20 <= len(design.pairs(table, 60)) // 2 <= 70


def test_an_untrained_model_fails_the_gate():
    outcome = judged("facts", captured("facts", tiny.model("llama"), planned("facts", rivals=2)))
    assert set(verdicts(outcome).values()) == {"untestable"}


@pytest.mark.parametrize("family", ["llama", "lfm2", "opt_post_norm"])
def test_any_architecture_gives_findings_and_figures(family, monkeypatch):
    monkeypatch.setattr(design, "failing", lambda members, margins: [])
    setup = setup_of({"r": relation(4, "{} is")}, rivals=1, dissected=2, ablated_heads=1)
    outcome = judged("facts", captured("facts", tiny.model(family), setup))
    assert outcome.findings["facts.mover_head"].estimate is not None
    assert verdicts(outcome) and all(chart.to_dict() for chart in figures_of(outcome).values())


def test_a_real_pair_s_map_has_that_pair_s_words_and_recoveries(monkeypatch):
    monkeypatch.setattr(design, "failing", lambda members, margins: [])
    setup = setup_of({"r": relation(4, "The capital of {} is")}, rivals=1, dissected=1, ablated_heads=1)
    sweeps = judged("facts", captured("facts", tiny.model("llama"), setup)).analysis.tables.patched.source
    got, maps, patch = sweeps.captured, pair_maps(sweeps), np.flatnonzero(sweeps.dissected)[0]
    first = maps[(maps.pair == maps.pair.iloc[0]) & (maps.site == "state")]
    words = first.drop_duplicates("role").words
    whole = [word.removesuffix(" (last token)") for word in words if "earlier" not in word]
    assert " ".join(whole) == got.subject_text.values[got.members.values[patch, 1]]
    assert first.recovery[first.role == "last"].tolist() == got.state.sel(role="last").values[patch].tolist()


def test_subjects_and_answers_of_several_tokens_agree_with_the_method(monkeypatch):
    monkeypatch.setattr(design, "failing", lambda members, margins: [])
    model = tiny.model("gpt2")
    facts = [["the United States", "Washington D.C."], ["Argentina", "Buenos Aires"]]
    setup = setup_of({"r": {"template": "The capital of {} is", "facts": facts}}, window=1, ablated_heads=1)
    setup = captured("facts", model, setup)
    got = setup.captures["facts"]
    (a, b), text, answer = got.members.values[0], got.subject_text.values, got.answer.values
    direct = caseback.patch(
        model, caseback.Pair(text[a], text[b], answer[a], answer[b]), position=-2
    ).recovery
    assert got.state.sel(role="subject end")[0].values == pytest.approx(direct[0, :, 0].values, abs=1e-3)
    scores = model.score(text[a], list(answer))
    assert got.best_answer.values[a] == answer[int(scores.argmax("prompt"))]
    assert got.margin.values[0] == pytest.approx(float(scores[a] - scores[b]), abs=1e-3)


def test_an_answer_that_starts_another_is_scored_with_its_boundary():
    model, text = tiny.model("gpt2"), "The capital of France is"
    short, long = (model.tokens.question(text, answer) for answer in ("Paris", "Paris Tokyo"))
    assert long.answer[:-1] == short.answer
    expected = []
    for question, barred in ((short, long.answer[-1]), (long, None)):
        answer = model.tokens.text(question.answer)
        (((logits,),),) = model.run([Trial(model.prompt(text + answer), [Logits()])])
        following = special.softmax(logits)
        ends = [id != barred and model.tokens.ends_word("Paris", id) for id in range(len(logits))]
        expected.append(model.score(text, answer).item() + np.log(following[ends].sum()))
    (scores,) = Scorer(model).scores([Choice([short, long])])
    assert scores == pytest.approx(expected, abs=1e-3)


def test_the_longer_of_two_nested_answers_can_win(gpt2):
    facts = [["NYC is short for", "New York City"], ["Andrew Cuomo was the governor of", "New York"]]
    setup = setup_of({"r": {"template": "{}", "facts": facts}})
    table = design.subjects(setup)
    ranking = Ranking(gpt2, table, setup)
    assert ranking.best().tolist() == table.answer.tolist()
    pair = caseback.Pair(*table.text, *table.answer)
    assert (ranking.margins([pair, pair.reversed()]) > 0).all()

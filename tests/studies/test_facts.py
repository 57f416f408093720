from dataclasses import replace

import numpy as np
import pytest
import tiny
from judging import captured, headline, holding, judged, planned
from scipy import special

import caseback
from calibration.running import quick_plan
from calibration.worlds import facts as worlds
from calibration.worlds.facts import Lookup
from caseback.methods.pairs import ROLES
from caseback.report.writing import figures_of
from caseback.store.setup import Setup, Shape
from caseback.studies.facts import capture, design, preview, reader
from caseback.studies.facts.answers import Choice, Scorer
from caseback.studies.facts.examples import pair_maps
from caseback.studies.facts.ranking import Ranking
from caseback.trials import Logits, Trial

BLOCKS, SUBJECT = 10, ROLES.index("subject end")


def relation(count, template="The thing of {} is", prefix="s"):
    return {"template": template, "facts": [[f"{prefix}{n}", f"a{n}"] for n in range(count)]}


def setup_of(relations, **settings):
    section = {"relations": dict.fromkeys(worlds.RELATIONS, False) | relations}
    section["settings"] = {"subjects": 40, "pairs": 60} | settings
    return Setup(quick_plan("facts", 0, {"facts": section}).studies["facts"])


def planted(setup=None, wrong=0, **effects):
    """A capture in which every relation has a look-up with these `effects`."""
    setup = setup or setup_of({"r": relation(40)})
    lookups = dict.fromkeys(setup.stimuli["relations"], replace(Lookup(kept=0), **effects))
    return holding(setup, {"facts": worlds.captured(setup, lookups, BLOCKS, 0.01, wrong)})


def verdicts(outcome):
    """By kind of claim, for a plan with one relation."""
    for id in outcome.findings:
        assert headline(outcome, id).endswith(".")
    return {id.split(".")[1]: finding.verdict for id, finding in outcome.findings.items()}


def test_every_planted_effect_is_found_where_it_is():
    outcome = judged("facts", planted())
    assert set(verdicts(outcome).values()) == {"supported"}
    found, patched = outcome.findings, outcome.analysis.tables.patched
    assert (found["facts.handoff.r"].details["block"], found["facts.handoff.r"].n) == (5, 40)
    assert (found["facts.mover_head.r"].details["head"], found["facts.mover_head.r"].n) == ("5.1", 40)
    assert found["facts.mlp_computes"].estimate == pytest.approx(0.6, abs=0.01)
    assert (patched.timings, patched.survivors) == ([("r", 5, 5, 7, None, None)], [("r", "5.1", 40, 0)])
    listed = outcome.study.notes(outcome.setup, outcome.analysis, found).prompts
    for id in ("facts.mover_head.r", "facts.mlp_computes", "facts.first_block"):
        assert listed[id].recovery.mean() == pytest.approx(found[id].estimate)


@pytest.mark.parametrize(
    ("claim", "absent"),
    [
        ("handoff", {"handoff": 9, "mlp": (0, 0.6)}),
        ("handoff", {"held": 0.4}),
        ("attention_moves", {"attention": -3}),
        ("mlp_computes", {"mlp": (2, 0.1)}),
        ("mlp_computes", {"mlp": (-3, 0.6)}),
        ("first_block", {"first": 0.3}),
        ("mover_head", {"mover": 0.3}),
        ("bottleneck", {"kept": 1}),
    ],
)
def test_an_absent_effect_refutes_its_claim_and_no_other(claim, absent):
    found = verdicts(judged("facts", planted(setup_of({"r": relation(16)}, pairs=8), **absent)))
    assert {name: verdict for name, verdict in found.items() if verdict != "supported"} == {claim: "refuted"}


def test_a_head_is_scored_only_on_the_half_that_did_not_choose_it():
    setup = planted()
    read = setup.captures["facts"]
    held_out = read.held_out.values[read.members.values[:, 0]]
    read.head_total.values[held_out] = read.head_total.values[held_out][..., ::-1]
    finding = judged("facts", setup).findings["facts.mover_head.r"]
    assert (finding.verdict, finding.details["head"]) == ("refuted", "5.1 or 5.2")


def test_a_pooled_refutation_names_the_relation_that_differs():
    setup = planned("facts")
    lookups = dict.fromkeys(worlds.RELATIONS, Lookup(first=0.3)) | {"languages": Lookup()}
    outcome = judged("facts", holding(setup, {"facts": worlds.captured(setup, lookups)}))
    assert outcome.findings["facts.first_block"].caveat.startswith("For languages alone,")


def test_the_lens_says_where_the_answer_fills_in_and_what_led_before():
    setup = planted()
    read, depths = setup.captures["facts"], np.arange(BLOCKS + 1)
    shape = read.sizes["patch"] // 2, 1
    read["answer_prob"] = ("matched", "depth"), np.tile(np.where(depths > 6, 0.8, 0.1), shape)
    read["top_token"] = ("matched", "depth"), np.tile(np.where(depths == 5, "____", "x"), shape)
    details = judged("facts", setup).findings["facts.handoff.r"].details
    assert (details["filled"], details["before"]) == (6, "____")


def test_a_lookback_past_the_patched_blocks_names_the_setting():
    finding = judged("facts", planted(setup_of({"r": relation(40)}, lead=1))).findings["facts.handoff.r"]
    assert finding.verdict == "untestable" and "facts.settings.lead" in finding.reason


def test_a_file_s_templates_get_claims_however_alike_and_one_that_is_not_drawn_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(reader, "MOST_RELATIONS", 2)
    sizes = {"{} is": 16, "{} is:": 12, "{} was": 2}
    rows = [f"{template},s{n},a{n}" for template, size in sizes.items() for n in range(size)]
    (tmp_path / "f.csv").write_text("\n".join(["template,subject,answer", *rows]))
    changes = {"files": {"facts": str(tmp_path / "f.csv")}, "facts": {"settings": {"subjects": 16}}}
    setup = Setup(quick_plan("facts", 0, changes).studies["facts"])
    found = judged("facts", planted(setup)).findings
    assert found["facts.handoff.is"].verdict == "supported"
    assert "not drawn" in found["facts.mover_head.is_2"].reason
    assert [row.reason for row in setup.plan.left_out] == [
        "Only the 2 templates with the most facts are kept."
    ] * 2


def test_the_best_case_has_no_bound_for_a_relation_of_four():
    best = preview.best_case(setup_of({"r": relation(16), "q": relation(4, prefix="t")}))
    assert best["facts.mover_head.r"]["recovery"].bounds and not best["facts.mover_head.q"]["recovery"].bounds


def test_patches_that_only_destroy_the_answer_and_a_head_like_any_other_support_nothing():
    outcome = judged("facts", planted(donor=1.02, spared=0))
    assert set(verdicts(outcome).values()) == {"inconclusive"}
    assert all(result.cleared for f in outcome.findings.values() for result in f.criteria.values())


def test_a_finding_s_null_is_in_the_unit_of_its_estimate():
    nulls = {id.split(".")[1]: f.null for id, f in judged("facts", planted()).findings.items()}
    wanted = {"mlp_computes": 0.3, "first_block": 0.485, "mover_head": 0.4, "bottleneck": 1}
    assert nulls == pytest.approx(wanted | {"handoff": None, "attention_moves": None}, abs=0.02)


def test_an_effect_that_depends_on_the_wording_is_not_supported():
    rewordings = [f"Wording {n} of {{}} is" for n in range(3)]
    setup = planted(setup_of({"r": relation(40) | {"rewordings": rewordings}}), first=0.95)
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
    read = read.assign({name: np.nan * read[name] for name in read if name.startswith("donor_")})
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
    assert verdicts(judged("facts", planted(kept=0.5)))["bottleneck"] == "inconclusive"


def test_too_few_known_facts_close_the_gate_and_each_is_listed():
    outcome = judged("facts", planted(wrong=32))
    assert set(verdicts(outcome).values()) == {"untestable"}
    assert outcome.findings["facts.handoff.r"].criteria["held"].met
    unused = outcome.analysis.tables.unused
    assert len(unused) == 32 and all("at least as likely" in row.reason for row in unused)


def test_a_subject_in_several_relations_stays_in_one_half_and_counts_once():
    setup = setup_of({name: relation(8, name + " {} is") for name in "abc"})
    assert (design.subjects(setup).groupby("name").held_out.nunique() == 1).all()
    finding = judged("facts", planted(setup=setup)).findings["facts.first_block"]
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
    assert source.relation[design.dissected(table, members, 9)].value_counts().tolist() == [3] * 3


@pytest.mark.parametrize("sizes", [[50_000], [500] * 100, [2] * 500, [3, 5, 4000]])
def test_work_follows_the_budget_and_not_the_rows(sizes):
    relations = {f"r{n}": relation(size, prefix=f"{n} ") for n, size in enumerate(sizes)}
    table = design.subjects(planned("facts", {"relations": relations}, subjects=40))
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
    assert outcome.findings["facts.mover_head.r"].estimate is not None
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


def test_each_sweep_agrees_with_the_method_and_the_cost_with_the_work(monkeypatch):
    monkeypatch.setattr(design, "failing", lambda members, margins: [])
    model, work = tiny.model("llama"), []
    facts = [["France", "Paris"], ["Japan", "Tokyo"], ["Spain", "Madrid"], ["Today", "Monday"]]
    setup = setup_of({"r": {"template": "The capital of {} is", "facts": facts}}, every_head=True)
    with model.engine.reporting(work.append):
        got = capture.capture(model, setup)
    shape = Shape(model.blocks, model.heads, model.network.unembedding_share)
    assert capture.cost(setup, shape) == pytest.approx(sum(work), rel=0.3)
    pair = caseback.Pair(*got.pair_text.values[:2], *got.answer.values[got.members.values[0]])

    def near(site, **options):
        return pytest.approx(caseback.patch(model, pair, site, **options).recovery.values.squeeze(), abs=2e-3)

    assert got.attention.sel(role="last").values[0] == near("attention", position=-1)
    assert got.mlp_window.sel(role="subject end").values[0] == near("mlp", position=-2, window=3)
    assert got.first_writes.values[0] == near("writes", position=-2, blocks=[0])
    assert got.head_total.values[0] == near("head", position=-1)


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

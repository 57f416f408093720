from unittest import mock

import numpy as np
import pandas as pd
import planted_cycles as planted
import pytest
import tiny
import torch
from judging import captured, headline, holding, judged
from planted_cycles import JUDGED, STEP, WIDTH, about, notes, ring, with_face, with_turns

import caseback
from calibration import running
from caseback.clocks import cycles, questions
from caseback.clocks.face import Face
from caseback.clocks.hands import Hands
from caseback.clocks.questions import Question
from caseback.planning import catalogue
from caseback.store.setup import Setup
from caseback.studies.use import capture, kinds
from caseback.studies.use.design import Design
from caseback.studies.use.edits import Editor, Push
from caseback.studies.use.rounds import Bench
from caseback.studies.use.sample import Sample
from caseback.trials import Activation, LogProb, Prompt, Rotate, Site, Subspace, Top, Trial

# Answers of several tokens, two of which begin with another value.
SCALE = {
    "values": ["C", "C#", "D", "D#", "mi", "fa"],
    "formats": [
        {
            "line": "{start} {wording} is {result}",
            "wordings": {"0": ["now", "Today", "at", "the"], "1": ["later", "past", "on", "after"]},
        }
    ],
}


def suite(model, cycle_table, **settings):
    """The setup of `use`, holding the captures of all three studies."""
    held = {}
    for name in ("faces", "turns", "use"):
        setup = about(name, cycle_table, **(settings if name == "use" else {}))
        setup = captured(name, model, holding(setup, held))
        held = setup.captures
    return setup


@pytest.fixture(scope="module")
def musician():
    """A tiny model that has learnt SCALE by heart."""
    table, tokenizer = cycles.items(about("faces", {"scale": SCALE})), tiny.tokenizer()
    rows = [torch.tensor(tokenizer.encode(line + "\n")) for line in table.text + table.answer]
    labels = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-100)
    network = tiny.network("llama", initializer_range=0.05)
    optimiser = torch.optim.Adam(network.parameters(), 5e-3)
    for _ in range(200):
        optimiser.zero_grad()
        network(labels.clamp(min=0), labels=labels).loss.backward()
        optimiser.step()
    return caseback.load(network, tokenizer=tokenizer)


@pytest.fixture(scope="module")
def played(musician):
    return suite(musician, {"scale": SCALE}, depth=0.75, choose=False, prompts=12, curve_trials=2)


def test_a_users_cycle_passes_the_gates_and_every_edit_runs(played):
    turns = judged("turns", holding(about("turns", {"scale": SCALE}), played.captures)).findings
    assert turns["turns.land.scale"].verdict != "untestable"
    assert turns["turns.compose.scale"].reason == "No prompt was asked that has two steps."
    outcome, trials = judged("use", played), played.captures["use"]
    findings, edits = outcome.findings, outcome.analysis.tables.cycles["scale"].edits
    assert [edit.followed.value + edit.unchanged + edit.other for edit in edits] == pytest.approx(
        [1] * len(edits)
    )
    assert "untestable" not in {finding.verdict for finding in findings.values()}
    ran = set(zip(trials["test"].values, trials.edit.values, strict=True))
    assert ran == {(test, kind.name) for test, edits in kinds.EDITS.items() for kind in edits}
    span = findings["use.span.scale"]
    assert span.estimate > span.null + 0.3
    assert span.n == 4 and span.verdict != "supported"  # Four wordings say too little of any others.


def test_a_users_cycles_reach_the_page(musician, tmp_path):
    triad = {"values": ["C", "D", "mi"], "formats": [SCALE["formats"][0] | {"wordings": {"0": ["now"]}}]}
    written = {"days": False, "months": False, "hours": False, "scale": SCALE, "triad": triad}
    plan = {"faces": {"cycles": written}, "use": {"settings": {"curve_trials": 1}}}
    run = caseback.run(musician, ["use"], tmp_path, quick=True, plan=plan, progress=False)
    assert not run.failed
    assert {f.verdict for f in run.findings if f.id.endswith("triad")} == {"untestable"}
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    for id in ("faces.scale", "turns.scale", "turns.scale.depths", "use.scale", "use.scale.depths"):
        assert f'id="figure-{id}"' in page
    assert run.figure("turns.scale").to_dict() and run.figure("use.scale").to_dict()


def bench_of(model, setup):
    hands, rng = Hands.of(setup, "scale"), np.random.default_rng(0)
    sample = Sample.of(model, setup, "scale", hands)
    design = Design(hands, setup.settings_as(kinds.Settings), sample, rng)
    return design, lambda: Bench(model, setup.parts, Editor(hands.face, np.random.default_rng(0)), sample)


def test_outcomes_are_those_of_the_reference_engine(musician, played):
    reference = caseback.load(musician.network.module, tokenizer=tiny.tokenizer(), engine="reference")
    design, bench = bench_of(musician, played)
    trials = design.judged([3, 3], [[], []]).query("row < 6")
    outcomes, first, seen = bench().played(trials).outcome, next(bench().rounds(trials)), set()
    for place in range(0, len(trials), 3):
        row, k = trials.row[place], trials.k[place]
        ((top,),) = reference.run([Trial(first.trials[place].prompt, [Top(1)], first.trials[place].edits)])
        answers = list(design.sample.asked[row].answers.values())
        answer = SCALE["values"].index(design.sample.table.answer[row])
        expected = {answers[(answer + k) % 6][0]: "followed", answers[answer][0]: "unchanged"}
        assert outcomes[place] == expected.get(top.item(), "other")
        seen.add(outcomes[place])
    assert seen == {"followed", "unchanged", "other"}


@pytest.mark.parametrize(
    ("values", "answer", "targets"),
    [
        (["12", "1", "2", "3", "10"], "3", ["2"]),
        (["12", "1", "2", "3", "10"], "10", ["2", "3"]),
        (["00", "01", "10", "11", "20", "21"], "01", ["10", "11", "20", "21"]),
        (["1", "11", "111"], "1", []),
    ],
)
def test_the_targets_are_the_values_that_their_first_token_tells_apart_best(values, answer, targets):
    question = Question(Prompt("", (0,)), {value: tuple(map(int, value)) for value in values})
    sample = Sample(pd.DataFrame({"answer": [answer]}), [question], np.zeros(1))
    assert [values[(values.index(answer) + k) % len(values)] for k in sample.pushes(0)] == targets


def test_the_states_that_turns_kept_serve_as_well_as_reading_them_again(musician, played):
    design, bench = bench_of(musician, played)
    sample, span = design.sample, bench().editor.spans[3]
    states = musician.states([question.prompt for question in sample.asked]).values[:, 3]
    templates = sample.table.groupby(cycles.TEMPLATE).indices.values()
    assert set(sample.table.steps) == {"0", "1"}
    for rows in templates:
        within = span.coordinates(states[rows] - states[rows[0]]) @ span.basis.T
        np.testing.assert_allclose(sample.centred[rows, 3] - sample.centred[rows[0], 3], within, atol=1e-3)


def test_an_answer_is_not_taken_for_a_value_that_begins_it(musician):
    table = cycles.items(about("faces", {"scale": SCALE}), [0])
    sharp = questions.tokenised(musician, table)[1]
    replies = questions.replies(musician, [questions.AnswerCheck(sharp, value) for value in ("C", "C#")])
    assert [(reply.correct, reply.said.strip()) for reply in replies] == [(False, "C#"), (True, "C#")]


def test_a_held_rotation_is_the_unedited_state_turned_at_every_later_depth(musician, played):
    face = Face.of(played.captures["faces"], "scale")
    editor, centred = Editor(face, np.random.default_rng(0)), cycles.centred(face.states, face.table)
    edits = editor.edited(kinds.HELD, Push(centred[0], 0, 2), 2).edits
    origins, depths = face.states[0] - centred[0], (2, 3, 4)
    planes = [Subspace(editor.planes[depth].basis, origins[depth]) for depth in depths]
    rotations = [
        Rotate(Site("state", d), -1, plane, 2 * np.pi / 3) for d, plane in zip(depths, planes, strict=True)
    ]
    prompt, reads = questions.tokenised(musician, face.table)[0].prompt, [Activation(Site("state", 4))]
    (held,), (turned,) = musician.run(Trial(prompt, reads, made) for made in (edits, rotations))
    np.testing.assert_allclose(held, turned, atol=1e-3)


def test_edits_move_what_they_name_and_controls_match_their_norm():
    rest = np.zeros((7, WIDTH))
    rest[:, 2:4] = ring(2 * STEP * np.arange(7))[:, :2]
    means = ring(STEP * np.arange(7)) + rest
    face = Face.of(with_face(notes("use"), means).captures["faces"], "notes")
    editor, state = Editor(face, np.random.default_rng(0)), np.tile(means[1], (19, 1))
    change = {
        name: editor.change(kind, Push(state, 1, 3), 5)
        for name, kind in kinds.BY_NAME.items()
        if kind.move not in ("held", "planes")
    }
    np.testing.assert_allclose(means[1] + change["span"], means[4], atol=0.05)
    np.testing.assert_allclose(means[1] + change["circle"], ring(4 * STEP) + rest[1], atol=0.05)
    np.testing.assert_allclose(means[1] + change["rest"], ring(STEP) + rest[4], atol=0.05)
    norm = {kind: np.linalg.norm(vector) for kind, vector in change.items()}
    for control in ("span matched", "circle matched", "circle shuffled"):
        assert norm[control] == pytest.approx(norm[control.split()[0]])
    assert norm["span random"] < norm["span"] / 2 and norm["circle random"] < norm["circle"] / 2
    assert np.linalg.norm(change["circle shuffled"][4:]) < 0.2 < np.linalg.norm(change["circle matched"][4:])


@pytest.mark.parametrize("count", [7, 12])
def test_the_fourier_planes_together_take_each_mean_to_another(count):
    setup = about("use", {"letters": planted.NOTES | {"values": list("abcdefghijkl")[:count]}})
    means = np.random.default_rng(0).standard_normal((count, WIDTH))
    face = Face.of(with_face(setup, means).captures["faces"], "letters")
    editor, means, every = (
        Editor(face, np.random.default_rng(0)),
        face.means[5],
        tuple(range(1, count // 2 + 1)),
    )

    def change(kind, planes):
        return editor.change(kind, Push(face.means[:, 1], 1, 3, planes), 5)

    np.testing.assert_allclose(means[1] + change(kinds.PLANES, every), means[4], atol=1e-6)
    # A discrete Fourier transform, with the second harmonic alone moved on by three steps.
    spectrum = np.fft.rfft(means, axis=0)
    spectrum[2] *= np.exp(2j * np.pi * 2 * 3 / count)
    np.testing.assert_allclose(
        means[1] + change(kinds.PLANES, (2,)), np.fft.irfft(spectrum, count, axis=0)[1], atol=1e-6
    )
    real, control = (change(kind, (1, 2)) for kind in (kinds.PLANES, kinds.PLANES_MATCHED))
    assert np.linalg.norm(control) == pytest.approx(np.linalg.norm(real))
    np.testing.assert_allclose(means.T @ editor.spans[5].coordinates(control), control, atol=1e-6)
    assert control @ (means[4] - means[1]) > 0 and not np.allclose(control, real)


def test_a_plane_is_scored_by_the_log_probability_of_the_targets_first_token(musician, played):
    design, bench = bench_of(musician, played)
    trials = design.single_planes([3, 3]).head(6)
    found, first = bench().played(trials), next(bench().rounds(trials))
    for trial, row, k, score in zip(first.trials, found.row, found.k, found.log_probability, strict=True):
        target = SCALE["values"][(design.sample.results[row] + k) % 6]
        read = LogProb(design.sample.asked[row].answers[target][:1])
        ((expected,),) = musician.run([Trial(trial.prompt, [read], trial.edits)])
        assert score == pytest.approx(expected.item(), abs=1e-3)


def with_outcomes(follows, path=planted.rotation, settings=None, **options):
    """The study's own capture. The answer follows the edits named, or those that a function picks."""
    setup = with_turns(notes("use", **settings or {}), path, **options)
    answers = {value: (token,) for token, value in enumerate(planted.NOTES["values"])}

    def tokenised(model, table, known):
        return [Question(Prompt(text, (0,)), answers) for text in table.text]

    def played(bench, trials):
        asked = trials.join(bench.sample.table, on="row")
        followed = follows(asked) if callable(follows) else asked.edit.isin(follows)
        outcomes = np.where(followed, "followed", "unchanged")
        return trials.assign(size=1.0, outcome=outcomes, log_probability=np.where(followed, 0.0, -9))

    with mock.patch.object(questions, "tokenised", tokenised), mock.patch.object(Bench, "played", played):
        return holding(setup, {"use": capture.capture(None, setup)})


@pytest.mark.parametrize(
    ("follows", "expected"),
    [
        (["span", "planes", "circle"], ["supported"] * 4),
        (["span", "held"], ["supported", "refuted", "refuted", "refuted"]),
        (
            ["span", "planes", "planes matched", "circle", "circle shuffled"],
            ["supported"] + ["inconclusive"] * 3,
        ),
        (list(kinds.BY_NAME), ["inconclusive"] * 4),
    ],
)
def test_verdicts_follow_the_planted_outcomes(follows, expected):
    outcome = judged("use", with_outcomes(follows))
    assert [finding.verdict for finding in outcome.findings.values()] == expected
    assert [finding.depth for finding in outcome.findings.values()] == [JUDGED, JUDGED, JUDGED, 10]
    for finding in list(outcome.findings.values())[2:]:
        assert finding.details["held"] == ("held" in follows)
        assert finding.details["held_blocks"] == planted.BLOCKS - finding.depth
    assert outcome.findings["use.midturn.notes"].details["turn_blocks"] == 6
    assert all("notes" in headline(outcome, id) for id in outcome.findings)


@pytest.mark.parametrize(("depths", "verdict"), [((12, 12), "supported"), ((12, 14), "refuted")])
def test_each_fold_is_judged_where_the_other_follows_and_never_at_the_last_depth(depths, verdict):
    def follows(trials):
        there = trials.depth == np.take(depths, trials.fold)
        return (trials.edit == "span") & (there | (trials.depth == planted.BLOCKS))

    span = judged("use", with_outcomes(follows)).findings["use.span.notes"]
    assert (span.depth, span.verdict, span.n) == (depths[1], verdict, 12)
    assert span.details["other_depth"] == (None if verdict == "supported" else depths[0])


@pytest.mark.parametrize(
    ("best", "verdict", "named"),
    [(("23", "23"), "supported", "2, 3"), (("23", "13"), "refuted", "1, 3 or 2, 3")],
)
def test_each_fold_gets_the_planes_that_do_most_in_the_other(best, verdict, named):
    def follows(trials):
        pairs = zip(trials.planes.str.split().map(set), np.take(best, trials.fold), strict=True)
        enough = [planes <= set(good) if len(planes) == 1 else planes >= set(good) for planes, good in pairs]
        return (trials.edit == "planes") & np.array(enough)

    outcome = judged("use", with_outcomes(follows))
    finding = outcome.findings["use.harmonics.notes"]
    assert (finding.verdict, finding.details["planes"]) == (verdict, named)
    planes = outcome.analysis.tables.cycles["notes"].planes
    assert [(plane.alone.value, plane.harmonic == "3") for plane in planes] == [
        (1, False),
        (1, True),
        (0, False),
    ]
    assert planes[1].together.value == finding.estimate


def test_a_state_that_keeps_most_of_its_start_has_a_mid_turn():
    def partly(table, start, end, depths, rng):
        return 0.6 * ring(start + 0 * depths) + 0.4 * planted.jump(table, start, end, depths, rng)

    finding = judged("use", with_outcomes([], partly)).findings["use.midturn.notes"]
    assert (finding.depth, finding.details["turn_blocks"]) == (10, 1)


def test_pushes_that_pass_the_end_of_the_cycle_are_read_apart():
    setup = with_outcomes(lambda trials: (trials.start + trials["shift"]) % 7 + trials.k < 7)
    rows = judged("use", setup).analysis.tables.cycles["notes"].wrapping
    assert [(row.within.value, row.past.value) for row in rows] == [(1, 0)] * 3


@pytest.mark.parametrize("path", [planted.standing_still, planted.noise])
def test_with_no_turn_there_is_no_mid_turn(path):
    findings = judged("use", with_outcomes(["span"], path)).findings
    assert findings["use.span.notes"].verdict == "supported"
    assert "no mid-turn" in findings["use.midturn.notes"].reason


def test_with_no_shift_answered_a_swap_is_judged_and_the_circle_is_only_illustrated():
    findings = judged("use", with_outcomes(["span", "circle"], correct=lambda table: False)).findings
    span, circle = findings["use.span.notes"], findings["use.circle.notes"]
    assert (span.verdict, span.n) == ("supported", 12)
    assert (circle.verdict, circle.estimate, circle.n) == ("untestable", 1, 1)


def test_only_answered_prompts_are_edited_and_controls_get_the_same_pushes():
    setup = with_outcomes([], correct=lambda table: (table.steps != "2") & (table.start > 0))
    use = setup.captures["use"]
    trials = pd.DataFrame(
        {name: use[name].values for name in ("row", "test", "edit", "depth", "k", "planes")}
    )
    edited = use.isel(prompt=trials.row.unique())
    assert set(edited.steps.values) == {"0", "1", "3"}
    assert set(edited.steps.values[edited.start.values == 0]) == {"0"}
    assert set(trials.k) == set(range(1, 7))
    for (test, *_), pushed in trials.groupby(["test", "row", "depth", "k", "planes"]):
        needed = {kind.name for kind in kinds.EDITS[test] if kind not in kinds.SHOWN_ONLY}
        assert needed <= set(pushed.edit) <= {kind.name for kind in kinds.EDITS[test]}
        if test == "span":
            assert (pushed.edit == "span matched").sum() == setup.settings["control_draws"]


def test_the_settings_limit_the_wordings_and_the_prompts_that_are_edited():
    setup = with_outcomes([], settings={"wordings": 9})
    edited = setup.captures["use"].isel(prompt=np.unique(setup.captures["use"].row))
    assert np.bincount(edited.synonym).tolist() == [setup.settings["prompts"]] * 9


def test_an_untrained_model_is_untestable_and_nothing_is_edited():
    setup = suite(tiny.model("lfm2"), {"scale": SCALE})
    assert not setup.captures["use"].variables
    for finding in judged("use", setup).findings.values():
        assert (finding.verdict, finding.estimate) == ("untestable", None) and "Accuracy" in finding.reason


def test_the_best_case_takes_six_wordings():
    for count, decides in ((5, False), (6, True)):
        best = catalogue.find("use").best_case(notes("use", wordings=count))
        assert (best["use.span.notes"]["followed"].bounds[0] >= 0.6) == decides


@pytest.mark.slow
def test_smollm2_360m_follows_a_swap_of_days_and_of_months(smollm2_360m):
    """A known result. The wordings are asked no longer shifts, to save time."""
    changes = {"faces": {"cycles": {"hours": False}}, "turns": {"settings": {"wordings": 8, "further": 1}}}
    held = {}
    for name, study in running.quick_plan("use", 0, changes).studies.items():
        setup = Setup(study, held)
        held[name] = catalogue.find(name).capture(smollm2_360m, setup)  # It needs no twin.
    findings = judged("use", setup).findings
    assert [findings[f"use.span.{name}"].verdict for name in ("days", "months")] == ["supported"] * 2

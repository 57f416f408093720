from dataclasses import replace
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
from caseback.clocks import cycles, questions, selection
from caseback.clocks.face import Face
from caseback.inputs.plans import read_plan
from caseback.planning import catalogue
from caseback.store.setup import Setup
from caseback.studies.use import capture, kinds
from caseback.studies.use.design import Design
from caseback.studies.use.edits import Editor, Push
from caseback.studies.use.rounds import Bench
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
    assert turns["turns.compose.scale"].reason == "This cycle has no wording for two steps."
    findings, trials = judged("use", played).findings, played.captures["use"]
    assert "untestable" not in {finding.verdict for finding in findings.values()}
    ran = set(zip(trials["test"].values, trials.edit.values, strict=True))
    assert ran == {(test, kind.name) for test, edits in kinds.EDITS.items() for kind in edits}
    span = findings["use.span.scale"]
    assert span.estimate > span.null + 0.3
    assert span.n == 2 and span.verdict != "supported"  # Two wordings say too little of any others.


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


def test_outcomes_are_those_of_plain_greedy_decoding(musician, played):
    reference = caseback.load(musician.network.module, tokenizer=tiny.tokenizer(), engine="reference")
    design, seen = Design.of(played, "scale"), set()
    trials = design.judged(3, []).query("row < 12")
    outcomes = Bench.of(musician, played, "scale", design).played(trials).outcome
    first = next(Bench.of(musician, played, "scale", design).rounds(trials))
    for row in range(0, len(first.checks), 3):
        target, unedited = first.checks[row]
        said = ()
        while len(said) < 4 and "\n" not in musician.tokens.text(said):
            ((top,),) = reference.run(
                [Trial(target.question.prompt, [Top(1, slice(-1, None))], target.edits, said)]
            )
            said += (int(top[-1, 0]),)
        text = musician.tokens.text(said)
        if text.strip() in SCALE["values"]:
            expected = {target.value: "followed", unedited.value: "unchanged"}.get(text.strip(), "other")
            assert outcomes[row] == expected
            seen.add((expected, len(said) > 2))
    assert {("followed", True), ("unchanged", True), ("other", True)} <= seen


def test_ruling_out_edits_by_their_first_token_changes_no_outcome(musician, played):
    design = Design.of(played, "scale")
    trials = pd.concat([design.curves(selection.JUDGED) for _ in range(3)])
    outcomes = Bench.of(musician, played, "scale", design).played(trials).outcome
    with mock.patch.object(questions, "begin_rightly", lambda model, checks: [True] * len(checks)):
        in_full = Bench.of(musician, played, "scale", design).played(trials).outcome
    assert outcomes.tolist() == in_full.tolist() and set(outcomes) == {"followed", "missed"}


def test_a_model_that_cannot_shift_gets_whole_curves(played):
    design = Design.of(played, "scale")
    settings = design.settings.model_copy(update={"curve_trials": 5})
    design = replace(design, prompts=design.prompts.assign(steps="0"), settings=settings)
    assert design.curves(selection.JUDGED).row.nunique() == 5


def test_an_answer_is_not_taken_for_a_value_that_begins_it(musician):
    table = cycles.items(about("faces", {"scale": SCALE}), [0])
    sharp = questions.tokenised(musician, table)[1]
    replies = questions.replies(musician, [questions.AnswerCheck(sharp, value) for value in ("C", "C#")])
    assert [(reply.correct, reply.said.strip()) for reply in replies] == [(False, "C#"), (True, "C#")]


def test_a_held_rotation_is_the_unedited_state_turned_at_every_later_depth(musician, played):
    face = Face.of(played.captures["faces"], "scale")
    editor, centred = Editor(face, np.random.default_rng(0)), cycles.centred(face.states, face.table)
    edits = editor.edited(kinds.HELD, Push(face.states[0], centred[0], 0, 2), 2).edits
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
        name: editor.change(kind, Push(state, state, 1, 3), 5)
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
        return editor.change(kind, Push(face.means[:, 1], face.means[:, 1], 1, 3, planes), 5)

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


def test_a_plane_is_scored_by_the_targets_log_probability(musician, played):
    design = Design.of(played, "scale")
    trials = design.single_planes(3).head(6)
    found = Bench.of(musician, played, "scale", design).played(trials).log_probability
    first = next(Bench.of(musician, played, "scale", design).rounds(trials))
    for (check,), score in zip(first.checks, found, strict=True):
        ids = check.question.answers[check.value]
        ((each,),) = musician.run(
            [Trial(check.question.prompt, [LogProb(ids, slice(-1, None))], check.edits, ids[:-1])]
        )
        assert score == pytest.approx(each.sum(), abs=1e-3)


def with_outcomes(follows, path=planted.rotation, **options):
    """The study's own capture. The answer follows the edits named, or those that a function picks."""
    setup = with_turns(notes("use", targets=2), path, **options)

    def bench(model, setup, name, design):
        def played(trials):
            asked = trials.join(design.prompts, on="row")
            followed = follows(asked) if callable(follows) else asked.edit.isin(follows)
            outcomes = np.where(followed, "followed", "unchanged")
            return trials.assign(size=1.0, outcome=outcomes, log_probability=np.where(followed, 0.0, -9))

        return mock.Mock(
            played=played, asked=[mock.Mock(prompt=Prompt(text, (0,))) for text in design.prompts.text]
        )

    with mock.patch.object(Bench, "of", bench):
        return holding(setup, {"use": capture.capture(None, setup)})


@pytest.mark.parametrize(
    ("follows", "expected"),
    [
        (["span", "planes", "circle"], ["supported"] * 4),
        (["span", "rest"], ["supported", "refuted", "refuted", "refuted"]),
        (
            ["span", "planes", "planes matched", "circle", "circle shuffled"],
            ["supported"] + ["inconclusive"] * 3,
        ),
        (list(kinds.BY_NAME), ["inconclusive"] * 4),
        ([], ["refuted"] * 4),
    ],
)
def test_verdicts_follow_the_planted_outcomes(follows, expected):
    outcome = judged("use", with_outcomes(follows))
    assert [finding.verdict for finding in outcome.findings.values()] == expected
    assert [finding.depth for finding in outcome.findings.values()] == [JUDGED, JUDGED, JUDGED, 10]
    assert all("notes" in headline(outcome, id) for id in outcome.findings)


@pytest.mark.parametrize(("judged_depth", "verdict"), [(12, "supported"), (JUDGED, "refuted")])
def test_the_depth_is_chosen_by_the_other_half_and_is_never_the_last(judged_depth, verdict):
    def follows(trials):
        there = trials.depth == np.where(trials.half == "choosing", 12, judged_depth)
        return (trials.edit == "span") & (there | (trials.depth == planted.BLOCKS))

    span = judged("use", with_outcomes(follows)).findings["use.span.notes"]
    assert (span.depth, span.verdict, span.n) == (12, verdict, 6)


@pytest.mark.parametrize(("needed", "verdict"), [("23", "supported"), ("1", "refuted")])
def test_the_planes_are_chosen_by_the_other_half(needed, verdict):
    def follows(trials):
        chosen = trials.planes.map(lambda planes: set(needed) <= set(planes))
        return (trials.edit == "planes") & np.where(
            trials.half == "choosing", trials.planes.isin(["2", "3"]), chosen
        )

    outcome = judged("use", with_outcomes(follows))
    finding = outcome.findings["use.harmonics.notes"]
    assert (finding.verdict, finding.details["planes"]) == (verdict, "2, 3")
    planes = outcome.analysis.tables.cycles["notes"].planes
    assert [(plane.harmonic, plane.alone.value) for plane in planes] == [(2, 1), (3, 1), (1, 0)]
    assert [plane.together.value for plane in planes] == [0, needed == "23", 1]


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
    assert (span.verdict, span.n) == ("supported", 6)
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
        assert pushed.edit.tolist() == [kind.name for kind in kinds.EDITS[test]]


def test_each_wording_has_at_most_the_settings_number_of_prompts_edited():
    setup = with_outcomes([])
    edited = setup.captures["use"].isel(prompt=np.unique(setup.captures["use"].row))
    assert np.bincount(edited.synonym).tolist() == [setup.settings["prompts"]] * 12


def test_an_untrained_model_is_untestable_and_nothing_is_edited():
    setup = suite(tiny.model("lfm2"), {"scale": SCALE})
    assert not setup.captures["use"].variables
    for finding in judged("use", setup).findings.values():
        assert (finding.verdict, finding.estimate) == ("untestable", None) and "Accuracy" in finding.reason


@pytest.mark.slow
def test_smollm2_360m_follows_a_swap_of_months(smollm2_360m):
    """A known result. Most of the wordings are asked their plain prompts alone, to save time."""
    plan = {
        "faces": {"settings": {"wordings": 16}, "cycles": {"hours": False}},
        "turns": {"settings": {"wordings": 1}},
        "use": {"settings": {"choose": False, "prompts": 4, "curve_trials": 1}},
    }
    held = {}
    for name, study in catalogue.make_plan("use", quick=True, plan=read_plan(plan)).studies.items():
        setup = Setup(study, held)
        held[name] = catalogue.find(name).capture(smollm2_360m, setup)  # It needs no twin.
    finding = judged("use", setup).findings["use.span.months"]
    assert finding.verdict == "supported", finding

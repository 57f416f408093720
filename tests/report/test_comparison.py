import re
import shutil
from copy import deepcopy

import pages
import pandas as pd
import pytest

from caseback import CasebackError
from caseback.charts.curves import Curves
from caseback.claims.findings import Measurement
from caseback.claims.verdict import judge
from caseback.maths.intervals import Estimate
from caseback.report import overlay
from caseback.report.comparison import Comparison
from caseback.studies.notes import Landmark

LINES = pd.DataFrame(
    {"block": [0, 1] * 2, "value": [1.0, 2, 3, 4], "series": list("aabb"), "set": list("xxyy")}
)


def variant(tmp_path, plan):
    return pages.small_run(tmp_path / "variant", "lens", "lab/shallow", plan, num_hidden_layers=2)


def plant(compared, id, *estimates):
    """Give each run a finding from its `estimates` by criterion, or an untestable one for None."""
    for report, given in zip(compared.reports.values(), estimates, strict=True):
        report.chapters, report.words = deepcopy(report.chapters), deepcopy(report.words)
        claim = report.claims[id]
        gates = dict.fromkeys(claim.gates, 1000)
        given = given and dict.fromkeys(claim.criteria, Estimate(1.0)) | given
        measured = Measurement(given or {}, gates=gates, n=30, untestable=None if given else "No answers.")
        finding = judge(id, "lens", claim.model_copy(update={"controls": {}}), measured, [])
        report.findings[id] = report.chapters["lens"].findings[id] = finding
        report.words[id].intervals.update({name: got.interval for name, got in (given or {}).items()})


def about(value, reach):
    return Estimate(value, (value - reach, value + reach), (value - 0.8 * reach, value + 0.8 * reach), 30)


def written(compared, tmp_path):
    return compared.write(tmp_path / "both.html").read_text(encoding="utf-8")


def drawn_rows(made):
    (rows,) = (rows for rows in made.spec["datasets"].values() if rows and "model" in rows[0])
    return rows


def test_the_command_tables_claims_by_model_and_changes_no_run(pair, tmp_path, command):
    before = [run.page.read_bytes() for run in pair]
    result = command("report", *(run.folder.path for run in pair), "--table", "--out", tmp_path / "both.html")
    assert result.exit_code == 0
    assert "shallow" in result.stdout and pages.MODEL_NAME in result.stdout and "lens.sudden" in result.stdout
    assert "only the model differs" in (tmp_path / "both.html").read_text(encoding="utf-8")
    assert [run.page.read_bytes() for run in pair] == before


def test_copies_of_one_checkpoint_are_named_in_the_terminal_and_on_the_page(pair, tmp_path, command):
    copy = shutil.copytree(pair[0].folder.path, tmp_path / "copy")
    result = command("report", pair[0].folder.path, copy, "--out", tmp_path / "both.html")
    page = (tmp_path / "both.html").read_text(encoding="utf-8")
    for shown in (" ".join(result.stdout.split()), page):
        assert "(copy) have identical weights, so they are the same model" in shown
    assert "only the model differs" not in page
    assert not Comparison(pair).same_weights


def test_curves_are_set_against_relative_depth(pair):
    (study,) = Comparison(pair).studies
    rows = drawn_rows(study.overlays["lens.entropy"][0])
    for run, (_, curve) in zip(pair, pd.DataFrame(list(rows)).groupby("model", sort=False), strict=True):
        blocks = run.manifest.model.blocks
        assert curve.relative.tolist() == pytest.approx([depth / blocks for depth in range(blocks + 1)])
        read = run.capture("lens")
        by_wording = pd.DataFrame(read.entropy.values).groupby(read.wording.values).mean()
        assert curve.value.tolist() == pytest.approx(by_wording.mean().tolist(), rel=1e-3)


def test_runs_with_other_stimuli_are_named_and_never_share_a_chart(pair, tmp_path):
    other = variant(tmp_path, {"lens": {"kinds": {"capitals": False}}})
    compared = Comparison([*pair, other])
    *alike, odd = compared.runs
    (study,), (difference,) = compared.studies, compared.differences
    assert (difference.where, difference.what, difference.unlike) == ("lens", "the stimuli “kinds”", True)
    assert list(difference.values.values()) == ["version 1", "version 1", "version 2"]
    sudden = [(claim.plan, claim.runs) for claim in compared.claims if claim.id == "lens.sudden"]
    assert sudden == [("A", alike), ("B", [odd])] and odd == "shallow (variant)"
    drawn = {row["model"] for o in study.overlays["lens.entropy"] for row in drawn_rows(o)}
    assert drawn == {f"{run} (not judged)" for run in alike}
    page = written(compared, tmp_path)
    asked_of_both = [id for id in study.claims if id != "lens.placeholder.capitals"]
    assert "not all asked the same questions" in page and page.count(">plan B<") == len(asked_of_both)


def test_a_threshold_sets_apart_only_its_claim_and_a_budget_nothing(pair, tmp_path):
    plan = {
        "lens": {"settings": {"text_positions": 64}},
        "claims": {"lens.sudden": {"criteria": {"blocks": {"at_most": 3}}}},
    }
    compared = Comparison([pair[1], variant(tmp_path, plan)])
    assert [(d.where, d.unlike, list(d.values.values())) for d in compared.differences] == [
        ("lens", False, ["192", "64"]),
        ("lens.sudden", True, ["at most 2", "at most 3"]),
    ]
    (study,) = compared.studies
    assert {claim.id for claim in compared.claims if claim.plan} == {"lens.sudden"}
    assert study.overlays["lens.entropy"]


def test_a_study_that_one_run_lacks_is_shown_as_not_run(pair, tmp_path):
    other = pages.small_run(tmp_path / "other", "facts", num_hidden_layers=2)
    page = Comparison([pair[0], other]).write(tmp_path / "both.html").read_text(encoding="utf-8")
    assert page.count("<small>not run</small>") == len(other.findings) + len(pair[0].findings)


def test_the_depth_curves_of_every_study_can_be_overlaid(run):
    overlaid = {
        id: drawn_rows(made)
        for id, curves in run.parts().curves.items()
        for made in overlay.overlays(dict.fromkeys("ab", curves), {"a": 3, "b": 6})
        if made.depth == "relative"
    }
    assert {"lens.entropy", "facts.handoff", "stream.cosine", "faces.days.share"} <= overlaid.keys()
    for id, rows in overlaid.items():
        assert {row["model"] for row in rows} == {"a", "b"} and all(
            0 <= row["relative"] <= 1 for row in rows
        ), id


def test_a_run_given_twice_is_refused(pair):
    with pytest.raises(CasebackError, match="Give each run once"):
        Comparison([pair[0], pair[0].folder.path / "captures" / ".."])


def test_a_block_s_curve_stands_at_the_depth_that_it_gives():
    curves = Curves(LINES, "block", "value", "Loss")
    (made,) = overlay.overlays({"a": curves, "b": curves}, {"a": 2, "b": 4})
    assert [row["relative"] for row in drawn_rows(made)] == [0.5, 1, 0.5, 1, 0.25, 0.5, 0.25, 0.5]


def test_an_absolute_curve_is_also_overlaid_against_depth_itself():
    curves = Curves(LINES, "block", "value", "Turn", absolute=True)
    made = overlay.overlays({"a": curves, "b": curves}, {"a": 2, "b": 4})
    rows = {one.depth: drawn_rows(one) for one in made}
    assert list(rows) == ["relative", "absolute"]
    assert [row["absolute"] for row in rows["absolute"]] == [1, 2] * 4


def test_curves_with_two_values_at_one_level_are_refused():
    with pytest.raises(ValueError, match="two rows for one block"):
        Curves(LINES.drop(columns="series"), "block", "value", "Loss")


def test_a_line_is_overlaid_only_among_runs_that_drew_it_from_the_same_prompts():
    def curves(second):
        return Curves(LINES.assign(prompts=["shift +1"] * 2 + [second] * 2), "block", "value", "Loss")

    by_run = {"p": curves("shifts +1, +2"), "q": curves("shift +3"), "r": curves("shift +3")}
    blocks = dict.fromkeys(by_run, 2)
    (made,) = overlay.overlays(by_run, blocks)
    assert {row["model"] + row["series"] for row in drawn_rows(made)} == {"pa", "qa", "ra", "qb", "rb"}
    assert made.left_out == ["“b” (in p)"]
    unlike = {run: Curves(LINES.assign(prompts=run), "block", "value", "Loss") for run in "pq"}
    (made,) = overlay.overlays(unlike, blocks)
    assert made.spec is None and made.left_out == ["“a”", "“b”"]


def test_the_one_line_that_is_left_keeps_its_name():
    by_run = {
        run: Curves(LINES.assign(prompts=[run] * 2 + ["all"] * 2), "block", "value", "Turn") for run in "pq"
    }
    (made,) = overlay.overlays(by_run, dict.fromkeys(by_run, 2))
    assert (made.series, made.left_out) == (["b"], ["“a”"])
    assert made.spec["encoding"]["strokeDash"]["scale"]["domain"] == ["b"]


def test_a_band_that_passes_the_scale_keeps_its_true_ends():
    curves = Curves(LINES.assign(low=-1.0, high=9.0), "block", "value", "Share", {"domain": [0, 5]})
    spec = curves.chart().to_dict(validate=False)
    assert {(row["low"], row["high"]) for rows in spec["datasets"].values() for row in rows} == {(-1, 9)}
    assert spec["layer"][1]["encoding"]["y"]["scale"] == {"domain": [0, 5], "clamp": True}


def test_a_comparison_leads_with_tested_differences_and_not_with_verdicts(pair, tmp_path):
    compared = Comparison(pair)
    first, second = compared.runs
    plant(compared, "lens.sudden", {"blocks": about(1.5, 0.6)}, {"blocks": about(1.6, 0.6)})
    plant(
        compared,
        "lens.placeholder.capitals",
        {"share": about(0.9, 0.05), "ratio": about(0.5, 0.2)},
        {"share": about(0.9, 0.05), "ratio": about(40.5, 5)},
    )
    page = written(compared, tmp_path)
    assert "A test shows a difference in 1 of the 2 claims that could be compared." in page
    assert [claim.id for claim in compared.leading] == ["lens.placeholder.capitals"]
    (other,) = compared.other_verdicts
    assert (other.id, other.verdicts) == ("lens.sudden", {"supported", "inconclusive"})
    lead = page.partition('<section id="differing">')[2].partition("<details")[0]
    assert re.findall(r'data-claim="([^"]+)"', lead) == ["lens.placeholder.capitals"]
    assert f"Higher in {second} than in {first}, by 40 (adjusted p < 0.001)." in pages.words(
        page, "differing"
    )
    _, share, ratio = lead.split("<tr>")
    assert "refuted" in ratio and "refuted" not in share


@pytest.mark.parametrize(
    ("second", "said"),
    [
        ({"blocks": about(1.6, 0.6)}, "No difference is shown in the 1 claim that could be compared."),
        ({"blocks": Estimate(9.5)}, "1 claim was not tested, for want of an interval"),
        ({"blocks": Estimate(9.5, (9.4, 9.6), items=3)}, "1 claim was not tested, for want of an interval"),
        (None, "claims were not tested, since fewer than two runs could judge them."),
    ],
)
def test_a_comparison_says_why_it_shows_no_difference(pair, tmp_path, second, said):
    compared = Comparison(pair)
    plant(compared, "lens.sudden", {"blocks": about(1.5, 0.6)}, second)
    assert said in written(compared, tmp_path) and not compared.leading


@pytest.mark.parametrize("change", ["unit", "depth", "statistic", "code", None])
def test_a_claim_that_was_measured_in_another_way_is_not_tested(pair, change):
    compared = Comparison(pair)
    plant(compared, "lens.sudden", {"blocks": about(1.5, 0.1)}, {"blocks": about(9.5, 0.1)})
    report = next(iter(compared.reports.values()))
    plan, claim = report.plans["lens"], report.claims["lens.sudden"]
    other = {"blocks": claim.criteria["blocks"].model_copy(update={"statistic": "another"})}
    update = {"unit": {"unit": "words"}, "depth": {"depth": "The last."}, "statistic": {"criteria": other}}
    claims = plan.claims | {"lens.sudden": claim.model_copy(update=update.get(change, {}))}
    report.plans["lens"] = plan.model_copy(update={"claims": claims})
    if change == "code":  # as in a run whose findings today's code does not repeat
        report.chapters["lens"] = report.chapters["lens"].model_copy(update={"code": ""})
    outcomes = [claim.outcome for claim in compared.claims if claim.id == "lens.sudden"]
    assert outcomes == (["unlike"] * 2 if change else ["differs"])


def test_only_the_run_that_could_judge_nothing_has_its_figures_marked(pair, tmp_path):
    compared = Comparison(pair)
    first, second = compared.runs
    plant(compared, "lens.sudden", {"blocks": about(1.5, 0.6)}, None)
    (study,) = compared.studies
    (made,) = study.overlays["lens.entropy"]
    drawn = {(row["model"], row["judged"]) for row in drawn_rows(made)}
    assert drawn == {(first, True), (f"{second} (not judged)", False)}
    assert study.is_unjudged(first, "lens.placeholder") and not study.is_unjudged(first, "lens.sudden")
    figure = written(compared, tmp_path).partition('id="figure-lens.table"')[2].partition("</figure>")[0]
    assert ["Not judged." in version for version in figure.split('class="version"')[1:]] == [False, True]


def test_a_colour_marks_one_thing_in_every_stack(pair, tmp_path):
    compared = Comparison(pair)
    plant(compared, "lens.sudden", *[{"blocks": about(1.5, 0.6)}] * 2)
    for report, labels in zip(compared.reports.values(), ("abcdefg", "kjihgf"), strict=True):
        marks = [Landmark("lens.sudden", label, [0]) for label in labels]
        report.chapters["lens"] = report.chapters["lens"].model_copy(update={"landmarks": marks})
    hues = re.findall(r'style="--hue: (#\w{6})"', written(compared, tmp_path))
    named = set(zip("abcdefgkjihgf", hues, strict=True))
    assert len(named) == len(set(hues)) == 11

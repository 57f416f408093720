import re
import shutil

import pages
import pandas as pd
import pytest

from caseback import CasebackError
from caseback.charts.curves import Curves
from caseback.report import overlay
from caseback.report.comparison import Comparison

LINES = pd.DataFrame(
    {"block": [0, 1] * 2, "value": [1.0, 2, 3, 4], "series": list("aabb"), "set": list("xxyy")}
)


def variant(tmp_path, plan):
    return pages.small_run(tmp_path / "variant", "lens", "lab/shallow", plan, num_hidden_layers=2)


def test_the_command_tables_claims_by_model_and_changes_no_run(pair, tmp_path, command):
    before = [run.page.read_bytes() for run in pair]
    result = command("report", *(run.folder.path for run in pair), "--out", tmp_path / "both.html")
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
    (rows,) = next(o for o in study.overlays if o.figure == "lens.entropy").spec["datasets"].values()
    for run, (_, curve) in zip(pair, pd.DataFrame(list(rows)).groupby("model", sort=False), strict=True):
        blocks = run.manifest.model.blocks
        assert curve.relative.tolist() == pytest.approx([depth / blocks for depth in range(blocks + 1)])
        assert curve.value.tolist() == pytest.approx(run.capture("lens").entropy.values.mean(0), rel=1e-3)


def test_runs_with_other_stimuli_are_named_and_never_share_a_chart(pair, tmp_path):
    other = variant(tmp_path, {"lens": {"kinds": {"capitals": False}}})
    compared = Comparison([*pair, other])
    *alike, odd = compared.runs
    (study,), (difference,) = compared.studies, compared.differences
    assert (difference.where, difference.what, difference.unlike) == ("lens", "stimuli (kinds)", True)
    assert study.claims["lens.sudden"] == [alike, [odd]] and odd == "shallow (variant)"
    drawn = {row["model"] for o in study.overlays for rows in o.spec["datasets"].values() for row in rows}
    assert drawn == set(alike)
    page = compared.write(tmp_path / "all.html").read_text(encoding="utf-8")
    assert "not all asked the same questions" in page and page.count(">plan B<") == 2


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
    assert [len(groups) for groups in study.claims.values()] == [1] * 9 + [2] and study.overlays


def test_a_study_that_one_run_lacks_is_shown_as_not_run(pair, tmp_path):
    other = pages.small_run(tmp_path / "other", "facts", num_hidden_layers=2)
    page = Comparison([pair[0], other]).write(tmp_path / "both.html").read_text(encoding="utf-8")
    assert page.count("<small>not run</small>") == len(other.findings) + len(pair[0].findings)


def test_the_depth_curves_of_every_study_can_be_overlaid(run):
    overlaid = {
        id: drawn
        for id, curves in run.parts().curves.items()
        for _, depth, drawn in overlay.overlays(dict.fromkeys("ab", curves), {"a": 3, "b": 6}, "ab")
        if depth == "relative"
    }
    assert {"lens.entropy", "facts.handoff", "stream.cosine", "faces.days.share"} <= overlaid.keys()
    for id, drawn in overlaid.items():
        (rows,) = drawn["datasets"].values()
        assert {row["model"] for row in rows} == {"a", "b"} and all(
            0 <= row["relative"] <= 1 for row in rows
        ), id


def test_a_run_given_twice_is_refused(pair):
    with pytest.raises(CasebackError, match="Give each run once"):
        Comparison([pair[0], pair[0].folder.path / "captures" / ".."])


def test_a_block_s_curve_stands_at_the_depth_that_it_gives():
    curves = Curves(LINES, "block", "value", "Loss")
    ((*_, drawn),) = overlay.overlays({"a": curves, "b": curves}, {"a": 2, "b": 4}, "ab")
    (rows,) = drawn["datasets"].values()
    assert [row["relative"] for row in rows] == [0.5, 1, 0.5, 1, 0.25, 0.5, 0.25, 0.5]


def test_an_absolute_curve_is_also_overlaid_against_depth_itself():
    curves = Curves(LINES, "block", "value", "Turn", absolute=True)
    made = overlay.overlays({"a": curves, "b": curves}, {"a": 2, "b": 4}, "ab")
    rows = {depth: next(iter(drawn["datasets"].values())) for _, depth, drawn in made}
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
    ((*_, drawn),) = overlay.overlays(by_run, blocks, "pqr")
    (rows,) = drawn["datasets"].values()
    assert {row["model"] + row["series"] for row in rows} == {"pa", "qa", "ra", "qb", "rb"}
    assert overlay.left_out(by_run, blocks) == ["p, b, shifts +1, +2"]
    unlike = {run: Curves(LINES.assign(prompts=run), "block", "value", "Loss") for run in "pq"}
    assert list(overlay.overlays(unlike, blocks, "pq")) == []


def test_a_comparison_opens_with_the_verdicts_that_differ(pair, tmp_path):
    compared = Comparison(pair)
    verdicts = [("untestable", "supported"), ("refuted", "refuted")]
    for report, own in zip(compared.reports.values(), verdicts, strict=True):
        for id, verdict in zip(("lens.placeholder.capitals", "lens.sudden"), own, strict=True):
            report.findings[id] = report.findings[id].model_copy(update={"verdict": verdict})
    page = compared.write(tmp_path / "both.html").read_text(encoding="utf-8")
    assert "2 of 2 shared claims differ in verdict." in page
    opening = page.partition("<main>")[2].partition("</section>")[0]
    assert re.findall(r'data-claim="([^"]+)"', opening) == ["lens.sudden", "lens.placeholder.capitals"]
    assert "Supported in one, refuted in another (1)" in opening

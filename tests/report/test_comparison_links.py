"""Where a comparison's links lead, and how its sliders move together."""

import pages
import pandas as pd
import pytest

from caseback.charts import charts
from caseback.charts.curves import Curves, Menu
from caseback.report import specs
from caseback.report.chapter import Chapter, RunRecord
from caseback.report.comparison import Comparison
from caseback.report.report import Report

SUBJECTS = {
    "lens.circle.days": "days",
    "lens.circle.zh": "zh",
    "lens.handoff.capitals": "capitals",
    "lens.handoff.past_tenses": "past tenses",
}


def figures(blocks):
    levels = pd.DataFrame({"depth": range(1, blocks + 1)})
    point = charts.chart(levels).mark_point().encode(x="depth:Q").transform_filter(charts.chosen("depth"))
    clock = point.add_params(charts.slider("depth", 1, blocks, blocks, "Depth"))
    lines = pd.DataFrame({"block": [0, 0], "value": [1, 2], "relation": ["capitals", "past tenses"]})
    handoff = Curves(lines, "block", "value", "Recovery", menus=[Menu("relation", "Relation")]).chart()
    drawn = {"lens.handoff": handoff, "lens.days": clock, "lens.zh": clock}
    return {id: specs.packed(specs.spec_of(chart)) for id, chart in drawn.items()}


def with_subjects(report, blocks):
    """The report of a model of `blocks` blocks, with claims and figures about several subjects."""
    plan, chapter, drawn = report.plans["lens"], report.chapters["lens"], figures(blocks)
    claim, finding = plan.claims["lens.sudden"], chapter.findings["lens.sudden"]
    claims = {id: claim.model_copy(update={"subject": subject}) for id, subject in SUBJECTS.items()}
    plan = plan.model_copy(update={"claims": claims, "stimuli": {"languages": {"zh": {"name": "Chinese"}}}})
    chapter = Chapter(
        wording=chapter.wording,
        findings={id: finding.model_copy(update={"id": id}) for id in SUBJECTS},
        said=dict.fromkeys(SUBJECTS, chapter.said["lens.sudden"]),
        figures=drawn,
        captions=dict.fromkeys(drawn, ""),
    )
    changes = {
        "plan": report.manifest.plan.model_copy(update={"studies": {"lens": plan}}),
        "model": report.manifest.model.model_copy(update={"blocks": blocks}),
    }
    manifest = report.manifest.model_copy(update=changes)
    return Report(manifest, RunRecord(chapters={"lens": chapter}), key=report.key)


@pytest.fixture(scope="module")
def page(browser, pair, tmp_path_factory):
    compared = Comparison(pair)
    for (run, report), blocks in zip(compared.reports.items(), (12, 32), strict=True):
        compared.reports[run] = with_subjects(report, blocks)
    visit = pages.Visit(browser, compared.write(tmp_path_factory.mktemp("linked") / "both.html"))
    visit.page.click("#claims summary")
    yield visit.page
    assert visit.trouble == []


def test_a_claim_s_link_shows_the_figures_of_its_subject_under_its_name(page):
    for id, name in (("lens.circle.zh", "Chinese"), ("lens.circle.days", "Days")):
        page.click(f'#claims a[href="#{id}"]')
        page.wait_for_selector(f'#lens .part:not(.away) h3:text-is("{name}")')
        assert page.locator("#lens .part:not(.away)").count() == 1


def test_a_claim_s_link_sets_the_menus_of_a_shared_figure(page):
    page.click('#claims a[href="#lens.handoff.past_tenses"]')
    page.wait_for_function(
        """() => [...document.querySelectorAll('[id="figure-lens.handoff"] select')]
          .map(({ value }) => value).join() === "past tenses,past tenses" """
    )


@pytest.mark.parametrize(("moved", "to", "other"), [(1, 1, 1), (0, 6, 16), (0, 1, 1), (1, 32, 12), (1, 2, 1)])
def test_a_depth_carries_to_the_same_share_of_the_other_model_and_lowest_to_lowest(page, moved, to, other):
    page.click('#claims a[href="#lens.circle.days"]')
    sliders = page.locator('[id="figure-lens.days"] input[type=range]')
    sliders.nth(1).wait_for()
    sliders.nth(moved).fill(str(to))
    assert sliders.nth(1 - moved).input_value() == str(other)

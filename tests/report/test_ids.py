"""No two things on a page share an id, whatever the studies, claims and entries are called."""

import json
import re
from collections import Counter
from dataclasses import replace
from html.parser import HTMLParser

import pages
import planted_circuit
import pytest
from judging import render

import caseback
from calibration.worlds.wired import PAIRS
from caseback.planning import catalogue
from caseback.report import anchors

PLAN = {
    "trace": {"settings": dict.fromkeys(("mapped", "steps", "confirmed", "draws"), 1) | {"pairs": 8}},
    "circuit": {"settings": {"pairs": 26, "updates": 4, "draws": 2, "control_pairs": 2, "steps": 1}},
}
# Selects each, and gives what its dialog then holds.
_SELECT_ALL = """(buttons) => buttons.map((button) => {
  button.click();
  const dialog = document.querySelector("dialog[open]");
  const seen = [dialog?.ariaLabel, dialog?.querySelectorAll(".prompts tbody tr").length];
  dialog?.close();
  return seen;
})"""


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.ids, self.targets = Counter(), set()
        self.feed(html)

    def handle_starttag(self, tag, pairs):
        attributes = dict(pairs)
        self.ids.update(value for name, value in pairs if name == "id")
        if attributes.get("href", "").startswith("#"):
            self.targets.add(attributes["href"][1:])
        if "data-trace" in attributes:
            self.targets.add(attributes["data-trace"])
        if "data-rows" in attributes:
            self.targets.add(f"{attributes.get('data-kind', 'rows')}-{attributes['data-rows']}")


def sound_ids(html):
    parsed = Parsed(html)
    assert [id for id, count in parsed.ids.items() if count > 1] == []
    assert parsed.targets - set(parsed.ids) == set()
    return set(parsed.ids)


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    """A file of pairs with a repeated row, and named as the page's tables are."""
    folder = tmp_path_factory.mktemp("task")
    (pairs := folder / "rows.json").write_text(json.dumps([*PAIRS, PAIRS[0]]))
    model = planted_circuit.model()
    return caseback.run(model, "circuit", folder / "run", quick=True, plan=PLAN, pairs=pairs, progress=False)


def test_no_page_repeats_an_id_and_every_link_leads_somewhere(run, task, pair, tmp_path):
    for one in (run, task):
        names = {*one.manifest.plan.studies, *(finding.id for finding in one.findings)}
        assert names <= sound_ids(one.page.read_text(encoding="utf-8"))
    sound_ids(caseback.compare([task, *pair], tmp_path / "all.html").read_text(encoding="utf-8"))


def test_a_study_or_a_claim_named_for_any_id_of_a_page_gets_another(pair, tmp_path):
    html = [pair[0].page, caseback.compare(pair, tmp_path / "both.html")]
    ids = {id for path in html for id in Parsed(path.read_text(encoding="utf-8")).ids}
    ids -= {"lens", *(finding.id for finding in pair[0].findings)}
    names = [*ids, "section-method", "finding-method", "free", "free.name"]
    given = [anchor(name) for name in names for anchor in (anchors.study_anchor, anchors.claim_anchor)]
    assert len(set(given)) == len(given) and ids.isdisjoint(given)


@pytest.mark.parametrize("name", ["method", "findings", "lens.sudden"])
def test_a_study_of_another_package_may_have_any_name(pair, name):
    (outcome,) = pair[0].outcomes
    findings = {id: one.model_copy(update={"study": name}) for id, one in outcome.findings.items()}
    renamed = replace(outcome, study=replace(outcome.study, name=name), findings=findings)
    html = render(pair[0].manifest, [renamed])
    assert f"section-{name}" in sound_ids(html)


def test_a_claim_or_a_figure_that_a_section_repeats_has_its_id_once(pair):
    (outcome,) = pair[0].outcomes
    html = render(
        pair[0].manifest, [replace(outcome, study=replace(outcome.study, section=2 * outcome.study.section))]
    )
    assert len(re.findall('<div class="claim ', html)) == 2 * len(pair[0].findings)
    assert "lens.sudden" in sound_ids(html)


def test_two_studies_cannot_make_one_claim(tmp_path):
    mine = replace(catalogue.find("lens"), name="mine")
    with pytest.raises(caseback.CasebackError, match="lens and mine both make a claim"):
        caseback.run("no-model-is-loaded", ["lens", mine], tmp_path)


def test_every_number_and_source_opens_its_trace_on_a_page_of_pairs(browser, task):
    visit = pages.Visit(browser, task.page)
    for section in ("summary", "trace", "circuit"):
        seen = visit.page.locator(f"#{section} [data-trace]").evaluate_all(_SELECT_ALL)
        assert seen and all(title and rows for title, rows in seen)
    visit.page.locator("#circuit button:visible", has_text="Source").first.click()
    assert visit.count("dialog[open]") == 1
    assert "It repeats" in visit.page.text_content("section#trace .left-out") and not visit.trouble

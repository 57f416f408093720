"""The explorer finds each kind of fault where one is planted, and none on a page of any kind of run."""

import json

import numpy as np
import pages
import planted_answer
import planted_circuit
import planted_ring
import pytest
import saved_runs
import tiny
from fine_tunes import loaded, moved
from report.explorer import WIDTHS, explore

import caseback
from calibration.worlds import wired

SOUND = """<title>Planted</title>
<section id="here">
<p><button data-trace="claim-a.b">7</button> of <a href="#there">these</a> in <code>a_key</code></p>
<div class="chart" data-figure="f"><svg width="200" height="60">
  <g class="role-mark"><rect width="9" height="9"/></g>
  <text x="20" y="20">First</text><text id="second" x="20" y="40" transform="rotate(10 20 40)">Second</text>
</svg><div class="vega-bind"><span class="vega-bind-name">Size</span>
<input type="range" min="1" max="3" value="1" oninput="second.setAttribute('x', 20 * value)"></div></div>
<div style="height: 3000px; overflow: hidden">Some words</div><p id="there">The end</p>
</section>
<dialog></dialog><template id="claim-a.b"></template>
<script>document.querySelector("button").onclick = () => {
  const dialog = document.querySelector("dialog");
  dialog.innerHTML = "<h2>A trace</h2>";
  dialog.show();
};</script>"""
# Each is the kind of a fault, words of its report, and the change to the sound page that plants it.
PLANTED = [
    ("script error", "missing", "<dialog>", "<script>missing()</script><dialog>"),
    ("repeated id", "here", "<dialog>", '<i id="here"></i><dialog>'),
    ("dead number", "7", "dialog.show();", ""),
    ("broken link", "#nowhere", "#there", "#nowhere"),
    ("broken link", "come into view", '<p id="there">', '<p id="there" hidden>'),
    ("lost place", "#there", '<a href="#there"', '<a href="#there" onclick="there.scrollIntoView()"'),
    ("dead control", "Size", "20 * value", "20"),
    ("clipped", "Size: 2", "20 * value", "90 * value"),
    ("clipped", "Some words", "overflow: hidden", "overflow: hidden; width: 20px; white-space: pre"),
    ("overlap", "Size: 3", "'x', 20 * value", "'y', 50 - 10 * value"),
    ("overlap", "The end", "Some words", '<p>Some words</p><p style="margin-top: -34px">The end</p>'),
    ("blank", "no marks", '<rect width="9" height="9"/>', ""),
    ("raw name", "a_key", "<code>a_key</code>", "a_key"),
    ("raw name", "a.b", ">these<", "><code>a.b</code><"),
    ("raw name", "null", "A trace", "exact: null"),
    ("raw name", "n = 1 wordings", "Some words", "n = 1 wordings"),
    ("raw name", "Zh", "Some words", "<h3>Zh</h3>"),
]


def faults_of(browser, folder, html):
    (path := folder / "page.html").write_text(html, encoding="utf-8")
    return explore(browser, path, pages.PHONE)


@pytest.mark.parametrize(
    ("kind", "words", "sound", "planted"),
    [pytest.param(*case, marks=[pytest.mark.slow] * bool(index % 3)) for index, case in enumerate(PLANTED)],
)
def test_a_planted_fault_is_found_and_nothing_else(browser, tmp_path, kind, words, sound, planted):
    faults = faults_of(browser, tmp_path, SOUND.replace(sound, planted))
    assert [fault.kind for fault in faults] == [kind] and words in faults[0].what


def test_the_page_in_which_they_are_planted_has_none(browser, tmp_path):
    assert faults_of(browser, tmp_path, SOUND) == []


@pytest.mark.slow
def test_the_faults_of_a_released_page_are_found(browser, tmp_path):
    page = saved_runs.unpack(2, tmp_path, "with-page") / "run" / "report.html"
    found = {(fault.kind, fault.where) for fault in explore(browser, page, pages.PHONE, ["links", "layout"])}
    assert found >= {
        ("lost place", "#opening"),
        ("clipped", "the figure lens.table"),
        ("raw name", "#summary"),
    }


def lengths(model, rng):
    values = np.array([len(model.tokens.encode(word)) + 0.1 * at for at, word in enumerate(pages.MARKUP * 2)])
    control = "a control whose name is far longer than a phone has room for, or nearly so"
    return caseback.Evidence(values, {control: rng.normal(size=(19, len(values)))}, labels=pages.MARKUP * 2)


def own_claim(out):
    study = caseback.claim("Words are long", evidence="causal", at_least=1)(lengths)
    return caseback.run(tiny.model("gpt2"), study, out, progress=False)


def task(out):
    (pairs := out.with_name("my_pairs.json")).write_text(json.dumps(wired.PAIRS))
    plan = {
        "trace": {"settings": {"pairs": 8, "mapped": 2, "steps": 1, "confirmed": 1, "draws": 1}},
        "circuit": {"settings": {"pairs": 26, "updates": 4, "draws": 2, "control_pairs": 2, "steps": 1}},
    }
    plan["circuit"]["other_task"] = {"pairs": wired.OTHER_PAIRS}
    model = planted_circuit.model()
    return caseback.run(model, "circuit", out, quick=True, plan=plan, pairs=pairs, progress=False)


def explanation(out):
    question = {"prompt": planted_answer.PROMPT, "answer": "Paris", "paraphrases": ["Today is April now"]}
    plan = {"explain": {"question": question, "settings": {"nodes": 10, "windows": 2}}}
    return caseback.run(planted_answer.model(), "explain", out, quick=True, plan=plan, progress=False)


def fine_tune(out):
    base, plan = tiny.network("llama"), {"diff": {"settings": {"windows": 8, "prompts": 16}}}
    tuned = loaded(moved(base, 0.5, "layers.1."))
    return caseback.run(tuned, "diff", out, base=loaded(base), quick=True, plan=plan, progress=False)


def shapes(out):
    sets, settings = {"year": {"words": planted_ring.MONTHS}}, {"clouds": 99, "shuffles": 19}
    plan = {"shapes": {"sets": sets, "settings": settings, "carriers": ["It is {}", "Today {}"]}}
    return caseback.run(planted_ring.model(), "shapes", out, plan=plan, progress=False)


def check(browser, page, widths=WIDTHS):
    faults = [f"{width} px: {fault}" for width in widths for fault in explore(browser, page, width)]
    assert not faults, "\n".join(faults)


def test_a_short_run_has_no_fault_on_a_phone(browser, pair):
    check(browser, pair[0].page, [pages.PHONE])


@pytest.mark.slow
@pytest.mark.parametrize("make", [own_claim, task, explanation, fine_tune, shapes])
def test_a_run_of_each_kind_has_no_fault(browser, tmp_path, make):
    run = make(tmp_path / "run")
    assert not run.failed and run.figures and {finding.verdict for finding in run.findings} != {"untestable"}
    check(browser, run.page)


@pytest.mark.slow
def test_both_suites_have_no_fault(browser, run):
    check(browser, run.page)


@pytest.mark.slow
def test_a_comparison_has_no_fault(browser, pair, tmp_path):
    check(browser, caseback.compare(pair, tmp_path / "both.html"))

"""What the page holds, and that it follows from the captures alone."""

import html
import re
import subprocess
import sys
from dataclasses import replace

import altair as alt
import jsonschema
import numpy as np
import pages
import pytest
import xarray as xr
from judging import headline, render
from pages import words

import caseback
from caseback import formats
from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim, Criterion, LeftOut
from caseback.claims.verdict import judge
from caseback.inputs.plans import read_registration
from caseback.maths.intervals import Estimate
from caseback.planning import catalogue
from caseback.report import rows, specs
from caseback.report.analysis import Outcome
from caseback.studies.lens import figures as lens_figures
from caseback.studies.study import Analysis, Study

MOST_BYTES = 10_000_000


@pytest.fixture(scope="module")
def page(run):
    return run.page.read_text(encoding="utf-8")


def test_every_study_has_a_section_in_order_and_every_claim_is_in_it(run, page):
    assert run.failed == {}
    closing = ["across", "limits", "did-not-hold", "method", "receipt"]
    assert re.findall(r'<section id="([^"]+)"', page) == ["summary", *catalogue.select(None), *closing]
    shown = re.findall(r'<div class="claim (\w+)" id="([^"]+)"', page)
    assert sorted(shown) == sorted((finding.verdict, finding.id) for finding in run.findings)


def test_the_summary_counts_judged_claims_and_adjusts_each_p(run, page):
    judged = [finding for finding in run.findings if finding.verdict != "untestable"]
    tested = [finding for finding in judged if finding.p is not None]
    summary = words(page, "summary")
    assert f"Of the {len(judged)} judged claims, {len(tested)} have a p-value" in summary
    for finding in tested:
        p, q = map(formats.probability, (finding.p, finding.q))
        assert f'p&nbsp;=&nbsp;{p}, adjusted&nbsp;{q} · <a href="#{finding.id}">' in page


def test_no_template_runs_two_sentences_together_or_strands_a_stop(run, page):
    for name in run.manifest.plan.studies:
        section = re.search(rf'<section id="{name}".*?</section>', page, re.S)[0]
        for _, inside in re.findall(r"<(p|figcaption)>(.*?)</\1>", section, re.S):
            prose = " ".join(re.sub(r"<[^>]*>", "", re.sub(r"<code.*?</code>", "x", inside)).split())
            assert not re.search(r"[a-z\d%°]\.[A-Z][a-z]|\w [.,;:]( |$)", prose), prose


def test_prompts_show_their_outer_spaces_and_say_when_they_are_cut(monkeypatch):
    monkeypatch.setattr(rows, "MOST_SHOWN", 2)
    variables = {
        "prompt_text": ["a\nb c ", "d\x1b", "e"],
        "said": [" x\n", "y z", ""],
        "score": [0.5, np.nan, 1],
    }
    (table,) = rows.rows_in("study", xr.Dataset({name: ("prompt", own) for name, own in variables.items()}))
    shown = table.shown()
    assert shown["total"] == 3
    assert [column["values"] for column in shown["prompts"]] == [["a\n", ""], ["b c·", "d\\x1b"]]
    assert [column["values"] for column in shown["results"]] == [["·x↵", "y z"], ["0.500", "–"]]


def test_what_did_not_hold_names_every_claim_with_its_reason(run, page):
    failures, statements = words(page, "did-not-hold"), run.parts().statements
    assert all(
        " ".join(statements[f.id].split()) in failures and f.reason.replace("`", "") in failures
        for f in run.findings
        if f.verdict != "supported"
    )


def page_of_two(run, criteria, estimates, **changes):
    """The page of two claims of the user's, on these numbers."""
    claim = Claim(
        statement="It holds.", evidence="causal", criteria=criteria, depth="Any.", unit="wordings", **changes
    )
    claims, measured = {"mine.a": claim, "mine.b": claim}, Measurement(estimates, n=1)
    (outcome,) = run.outcomes
    study = Study("mine", claims, None, None)
    findings = {
        id: judge(id, "mine", claim, measured, []).model_copy(update={"caveat": "Mind the gap."})
        for id in claims
    }
    plan = outcome.plan.model_copy(update={"claims": claims})
    analysis = Analysis(dict.fromkeys(claims, measured))
    return render(run.manifest, [Outcome(study, plan, analysis, findings, setup=outcome.setup)])


def test_a_refutation_names_its_criterion_and_a_caveat_goes_wherever_the_verdict_does(pair):
    criteria = {name: Criterion(statistic=f"the {name} share", at_least=0.5) for name in ("first", "second")}
    estimates = {"first": Estimate(0.6, (0.48, 0.7), (0.52, 0.68)), "second": Estimate(0.2, (0.1, 0.3))}
    page = page_of_two(pair[0], criteria, estimates, registered=False, subject="mine")
    section = words(page, "mine")
    assert "What refutes it: the plan asks for at least 0.5 (the second share), and it is 0.200." in section
    assert "the second share must be at least 0.5 missed" in section and section.count("missed") == 2
    assert "95%: 0.480 to 0.700 The one-sided bound decides: 0.520" in section
    assert "wordings: only 1" in section and '"title":"the second share"' in page
    assert all("Mind the gap." in words(page, where) for where in ("summary", "mine", "did-not-hold"))
    assert "Mind the gap." in page[page.index('id="opening"') : page.index("<main>")]
    assert "built-in" not in words(page, "limits") and "prediction" not in words(page, "summary")[:200]


def test_a_tiny_end_of_an_interval_keeps_its_digits_only_beside_another():
    shown = map(formats.interval, [(2e-17, 0.369), (-2e-5, 0.5), (2e-5, 6e-5), (0, 1)])
    assert list(shown) == ["0.000 to 0.369", "−0.000 to 0.500", "0.000020 to 0.000060", "0 to 1"]


def test_every_study_has_prompts_to_show(run):
    having = {table.capture for table in run.parts().rows}
    plans = run.manifest.plan.studies
    assert [name for name, plan in plans.items() if not having & {name, *plan.needs}] == []


def test_every_chart_is_valid_vega_lite(run):
    validator = jsonschema.Draft7Validator(alt.vegalite.v6.schema.core.load_schema())
    for id, chart in run.figures.items():
        spec = specs.spec_of(chart)
        spec["datasets"] = {name: own[:2] for name, own in spec.get("datasets", {}).items()}
        assert validator.is_valid(spec), id
    assert not validator.is_valid(spec | {"width": "wide"})


def test_packing_keeps_every_value_in_less_room():
    even = [{"depth": depth, "series": "model", "value": None if depth else 0.5} for depth in range(40)]
    ragged = [{"a": 1}, {"b": 2}]
    packed = specs.packed({"datasets": {"even": even, "ragged": ragged, "empty": []}})
    assert packed["datasets"] == {"ragged": ragged, "empty": []}
    depth, series, value = packed["tables"]["even"]
    assert depth["values"] == list(range(40)) and value["values"] == [0.5] + [None] * 39
    assert series == {"name": "series", "words": ["model"], "values": [0] * 40}
    assert specs.unpacked(packed) == {"datasets": {"even": even, "ragged": ragged, "empty": []}}
    assert len(str(packed)) < len(str(even)) / 2


@pytest.mark.slow
def test_another_process_rebuilds_the_same_page_and_exports_without_torch(run, spare, tmp_path):
    script = """if True:
        import sys
        from caseback.cli.main import app
        app(["verify", sys.argv[1]], standalone_mode=False)
        app(["export", sys.argv[2], "lens.entropy", "--out", sys.argv[3]], standalone_mode=False)
        app(["report", sys.argv[2]], standalone_mode=False)
        assert "torch" not in sys.modules
    """
    arguments = [sys.executable, "-c", script, run.folder.path, spare.folder.path, tmp_path]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "The page, rebuilt from record.json, is the same in every word and figure." in done.stdout, (
        done.stderr
    )


def test_a_changed_claim_says_how_it_differs(run, page):
    claim = run.manifest.plan.studies["facts"].claims["facts.first_block"]
    assert f"Why it is exploratory. {claim.change}" in words(page, "facts")


def test_the_page_shows_a_registration_what_was_not_run_and_rows_left_out(spare, tmp_path, command):
    (plan := tmp_path / "plan.toml").write_text('format = 3\nstudies = ["lens", "faces"]')
    assert command("register", plan).exit_code == 0
    registration = read_registration(tmp_path / "plan.registered.json")
    left_out = [LeftOut(row=f"row {n}", content=pages.MODEL_NAME, reason="No answer.") for n in range(1, 251)]
    (outcome,) = spare.outcomes
    outcome = replace(outcome, plan=outcome.plan.model_copy(update={"left_out": left_out}))
    whole = spare.manifest.plan.model_copy(update={"registration": registration})
    page = render(spare.manifest.model_copy(update={"plan": whole}), [outcome])
    assert f"{registration.hash} dated {registration.date}" in words(page, "receipt")
    assert "proves which plan was run, not when" in words(page, "receipt")
    assert "Registered, but not run: faces.days" in words(page, "summary")
    listed = words(page, "lens")
    assert "250 rows of the file could not be used" in listed and "These are the first 200" in listed
    assert f"row 200{pages.MODEL_NAME}No answer." in listed


def test_a_fault_in_a_figure_costs_no_finding(spare, command, monkeypatch):
    monkeypatch.setattr(lens_figures, "figures", lambda analysis: 1 / 0)
    result = command("report", spare.folder.path)
    assert result.exit_code == 1 and "ZeroDivisionError" in result.stderr
    assert caseback.open(spare.folder.path).findings == spare.findings != []
    section = words(spare.page.read_text(encoding="utf-8"), "lens")
    assert "Its section could not be made" in section and "lens.sudden" in section


def test_report_with_out_leaves_the_run_alone_and_never_replaces_another_s_page(
    spare, pair, tmp_path, command
):
    assert command("report", pair[1].folder.path, "--out", tmp_path / "copy.html").exit_code == 0
    assert (tmp_path / "copy.html").read_bytes() == pair[1].page.read_bytes()
    for out in (spare.page, spare.folder.path / "manifest.json"):
        assert command("report", pair[1].folder.path, "--out", out).exit_code == 2
    assert caseback.verify(spare.folder.path)


def test_runs_findings_and_figures_show_themselves_in_a_notebook(run):
    shown = html.unescape(run._repr_html_())
    assert pages.MODEL_NAME in shown and "<img" not in run._repr_html_()
    assert headline(next(o for o in run.outcomes if o.study.name == "faces"), "faces.days") in shown
    assert all(finding.id in run.findings._repr_html_() for finding in run.findings)
    finding = run.finding("faces.days")
    assert formats.number(finding.estimate) in finding._repr_html_()
    assert "image/png" in run.figure("faces.days")._repr_mimebundle_()


@pytest.mark.slow
def test_the_page_of_36_blocks_and_32_heads_is_under_10_mb(tmp_path):
    shape = {"num_hidden_layers": 36, "num_attention_heads": 32, "hidden_size": 64}
    # Figures grow with depths, heads and stimuli, which stay whole. These settings only save time.
    plan = {name: {"settings": {"examples": 1}} for name in ("faces", "turns", "halfsteps", "languages")}
    plan["steering"] = {"settings": {"draws": 19, "prompts": 2, "sample_tokens": 2}}
    plan["facts"] = {"settings": {"dissected": 4}}
    run = pages.small_run(tmp_path, plan=plan, **shape)
    assert run.failed == {}
    assert run.page.stat().st_size < MOST_BYTES

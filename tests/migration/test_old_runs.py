"""Run folders and registrations, as each format saved them. Every later release must open them whole."""

import hashlib
import json
import re

import pytest
import saved_runs
import tiny
from small_runs import contents

import caseback
from caseback.records import FORMAT, same_numbers
from caseback.report.page import embedded_figures

pytestmark = pytest.mark.filterwarnings("ignore::caseback.CasebackWarning")


@pytest.fixture(params=range(1, FORMAT + 1), ids="format {}".format)
def format(request):
    return request.param


@pytest.fixture
def saved(format, tmp_path):
    return saved_runs.unpack(format, tmp_path, "with-page")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("model"))


def stored(folder, file="findings.json"):
    return json.loads((folder / file).read_text(encoding="utf-8"))


def assert_has_the_findings(run, before):
    assert [finding.id for finding in run.findings] == [finding["id"] for finding in before]
    for now, then in zip(run.findings, before, strict=True):
        assert (now.verdict, now.reason, now.registered) == (
            then["verdict"],
            then["reason"],
            then["registered"],
        )
        assert now.rule == then.get("rule", "estimate") and now.statistic
        for field in ("estimate", "interval", "null", "p", "q", "n"):
            assert same_numbers(now[field], then[field]), (now.id, field)


def figures_on(page):
    return {id for _, id, *_ in embedded_figures(page.read_bytes())}


def test_a_run_opens_verifies_exports_and_compares_as_it_is(saved, format, tmp_path):
    before, run = contents(saved / "run"), caseback.open(saved / "run")
    verified = caseback.verify(run)
    assert verified, verified.problems
    assert "judged again, give their verdicts" in " ".join(verified.checked)
    assert format > 1 or "not recomputed" in verified.conclusion
    assert_has_the_findings(run, stored(saved / "run")["findings"])
    assert {"supported"} < {finding.verdict for finding in run.findings}
    assert run.capture("copying").sizes and run.manifest.plan.registration.hash in run.page.read_text("utf-8")
    drawn = set(re.findall(r'<div class="chart" data-figure="([^"]+)"', run.page.read_text("utf-8")))
    assert drawn and drawn <= run.figures.keys()
    assert all(run.figure(id).to_dict(validate=False)["datasets"] for id in drawn)
    figure, table = caseback.export(run, tmp_path / "out", ["lens.entropy", "findings"])
    assert b"<svg" in figure.read_bytes() and b"copying.heads" in table.read_bytes()
    assert b"lens.sudden" in caseback.compare([run, saved / "plug-in"], tmp_path / "both.html").read_bytes()
    assert figures_on(run.report(tmp_path / "page.html")) == drawn
    assert contents(saved / "run") == before


def test_report_loses_no_finding_and_no_figure(saved):
    before, drawn = stored(saved / "run")["findings"], figures_on(saved / "run/report.html")
    assert figures_on(caseback.open(saved / "run").report()) == drawn
    assert_has_the_findings(caseback.open(saved / "run"), before)
    assert caseback.verify(saved / "run")


def test_a_plug_in_s_run_needs_no_plug_in_and_is_not_registered(saved, tmp_path):
    run, (before,) = caseback.open(saved / "plug-in"), stored(saved / "plug-in")["findings"]
    assert_has_the_findings(run, [before | {"registered": False}])
    verified = caseback.verify(run)
    assert verified and "the code is not installed" in verified.conclusion
    assert b"<svg" in caseback.export(run, tmp_path / "words.svg", "priming.words")[0].read_bytes()
    assert "As predicted" not in run.report().read_text(encoding="utf-8") and caseback.verify(run)


@pytest.mark.parametrize("format", [1, 2], indirect=True)
def test_a_forged_verdict_or_threshold_is_caught(saved):
    run, manifest = saved / "run", stored(saved / "run", "manifest.json")
    for file, key in (("findings.json", "findings"), ("report.html", "page")):
        forged = re.sub(rb'("verdict": ?)"supported"', rb'\1"refuted"', (run / file).read_bytes(), count=1)
        (run / file).write_bytes(forged)
        manifest["published"][key] = hashlib.sha256(forged).hexdigest()
    (run / "manifest.json").write_text(json.dumps(manifest), encoding="utf-8")
    assert "do not give its verdict" in " ".join(caseback.verify(run).problems)
    manifest["plan"]["studies"]["lens"]["claims"]["lens.sudden"]["criteria"]["blocks"]["at_most"] = 9.0
    (run / "manifest.json").write_text(json.dumps(manifest), encoding="utf-8")
    assert "does not match its hash" in " ".join(caseback.verify(run).problems)


@pytest.mark.parametrize(
    ("number", "name", "studies"),
    [(1, "run", 12), pytest.param(2, "run", 12, marks=pytest.mark.slow), (2, "task", 3)],
)
def test_a_run_that_has_lost_its_page_gets_one(tmp_path, number, name, studies):
    folder = saved_runs.unpack(number, tmp_path) / name
    before = stored(folder)["findings"]
    (problem,) = caseback.verify(folder).problems
    assert "report.html" in problem
    page = caseback.open(folder).report().read_text(encoding="utf-8")
    run = caseback.open(folder)
    assert (run.failed, len(run.manifest.plan.studies)) == ({}, studies)
    assert_has_the_findings(run, before)
    assert all(f'id="{finding.id}"' in page for finding in run.findings)
    assert caseback.verify(folder)


def test_a_registered_plan_runs_under_today_s_rule(saved, format, model):
    run = caseback.run(model, "lens", saved / "again", plan=saved / "plan.toml", quick=True, progress=False)
    finding, claim = run.finding("lens.sudden"), run.manifest.plan.studies["lens"].claims["lens.sudden"]
    assert run.manifest.plan.registration.hash == stored(saved, "plan.registered.json")["hash"]
    assert (finding.rule, claim.criteria["blocks"].at_most, finding.registered) == ("bound", 3, False)
    assert "Its controls were: none." in claim.change  # The steady state has become a control since.
    assert format > 1 or "registered under an earlier rule" in claim.change
    assert caseback.verify(run)
    with pytest.raises(caseback.CasebackError, match=r"In its place are: lens\.placeholder\.capitals, "):
        run.finding("lens.placeholder")


@pytest.mark.parametrize("number", [1, 2])
def test_a_plan_runs_with_the_user_s_own_cycle(tmp_path, number, model):
    plan = saved_runs.unpack(number, tmp_path) / "plan.toml"
    run = caseback.run(model, out=tmp_path / "out", plan=plan, progress=False)
    assert not run.failed and not run.finding("faces.compass").registered
    # It was registered before a face had to close.
    assert "lead of a closed ring" in run.manifest.plan.studies["faces"].claims["faces.compass"].change

"""What "registered" means for another package's study, and what is left of its run once its code has gone."""

import hashlib
import json
import re
import shutil
import sys

import pytest
import tiny

import caseback
from caseback.claims import verdict
from caseback.planning import catalogue

pytestmark = pytest.mark.filterwarnings("ignore::caseback.CasebackWarning")
PLAN = """[claims."scores.likely"]
statement = "The words are likely."
evidence = "descriptive"
depth = "The output is read."
unit = "words"
criteria.score = { statistic = "log-probability", at_least = -1 }
"""
ANALYSE = """
from caseback.claims.findings import Measurement
from caseback.maths import intervals
from caseback.studies.study import Analysis
from .picking import picked
def analyse(setup):
    score = setup.captures["scores"].score
    measured = Measurement({"score": intervals.mean(picked(score))}, n=score.size)
    return Analysis({"scores.likely": measured}, {"score": score}, {"word": score.to_dataset()})
"""
BARE = {
    "__init__.py": "",
    "plan.toml": PLAN,
    "stimuli.toml": 'words = ["lamp", "river", "violin", "onion", "ladder", "tiger", "button", "cloud"]',
    "capture.py": """
import xarray as xr
def capture(model, setup):
    return xr.Dataset({"score": ("word", model.score("I saw a", setup.stimuli["words"]).values)})
""",
    "picking.py": "def picked(score):\n    return score\n",
    "analyse.py": ANALYSE,
}
PRESENTED = {
    "figures.py": """
import pandas as pd
from caseback.charts.curves import Curves
def curves(analysis):
    frame = pd.DataFrame({"depth": [0, 1], "value": [2.0, 3.0]})
    return {"scores.curve": Curves(frame, "depth", "value", "Height")}
def figures(analysis):
    return {"scores.curve": curves(analysis)["scores.curve"].chart()}
""",
    "exports.py": """
from caseback.studies.exports import File
def exports(analysis):
    return {"scores.list": File("txt", lambda: b"a list")}
""",
    "section.html": """{% from "page/parts.html" import claim, figure %}
{{ claim("scores.likely") }}<p>Its own prose.</p>
{% call figure("scores.curve") %}Its own caption.{% endcall %}""",
}


def forget():
    catalogue.load_all.cache_clear()
    for name in [name for name in sys.modules if name.partition(".")[0] == "own_scores"]:
        del sys.modules[name]


@pytest.fixture(scope="module")
def model():
    return caseback.load(tiny.network("llama"), tokenizer=tiny.tokenizer())


@pytest.fixture
def install(tmp_path, monkeypatch):
    (package := tmp_path / "site" / "own_scores").mkdir(parents=True)
    (info := package.with_name("own-1.dist-info")).mkdir()
    (info / "METADATA").write_text("Name: own\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[caseback.studies]\nscores = own_scores")
    monkeypatch.syspath_prepend(package.parent)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def install(files=None):
        """With no files, it is uninstalled."""
        for name, source in (files or {}).items():
            (package / name).write_text(source)
        if files is None:
            shutil.rmtree(package.parent)

    install(BARE)
    forget()
    yield install
    forget()


@pytest.fixture
def run(model, tmp_path):
    (plan := tmp_path / "plan.toml").write_text('format = 3\nstudies = ["scores"]')
    return lambda out="run": caseback.run(model, out=tmp_path / out, plan=plan, progress=False)


def text(page):
    return " ".join(re.sub("</?code>", "", page.read_text(encoding="utf-8")).split())


def test_a_study_with_no_presentation_gets_words_a_figure_and_its_code(install, run):
    made = run()
    assert not made.failed and list(made.figures) == ["scores.likely"]
    assert "<h1>The words are likely.</h1>" in text(made.page) and "def picked(score)" in text(made.page)
    assert not caseback.verify(made).unchecked


def test_a_claim_that_nobody_registered_is_exploratory_whatever_its_threshold(install, run):
    assert (run().finding("scores.likely").verdict) == "refuted"
    install({"plan.toml": PLAN.replace("-1", "-1000")})
    finding = (made := run()).finding("scores.likely")
    assert (finding.verdict, finding.registered) == ("supported", False)
    assert "As predicted" not in text(made.page) and "Nobody registered" in text(made.page)


BEST_HALF = {"picking.py": "def picked(score):\n    return score[score > score.median()]\n"}


@pytest.mark.parametrize(
    ("edit", "change"),
    [
        (BEST_HALF, "“own_scores/picking.py” changed"),
        ({"plan.toml": PLAN.replace("-1", "-9")}, "was at least -1, and is at least -9"),
        ({"weights.csv": "1,2"}, "“weights.csv” added"),
        ({"picking.py": 'def picked(score):  # All.\n    """Of them."""\n    return (score)\n'}, None),
        (PRESENTED, None),
    ],
    ids=["helper", "threshold", "data", "comment", "presentation"],
)
def test_a_registration_covers_the_code(install, run, tmp_path, edit, change):
    caseback.register(tmp_path / "plan.toml")
    install(edit)
    made = run()
    assert made.finding("scores.likely").registered == (change is None)
    assert (change or "It is as it was registered") in text(made.page)
    assert (edit is BEST_HALF) == ("+ return score[score &gt;" in text(made.page))
    assert caseback.verify(made)


@pytest.mark.parametrize("lost", [(), ("record.json",), ("record.json", "findings.json")])
def test_report_never_gives_a_registered_run_the_findings_of_changed_code(install, run, tmp_path, lost):
    caseback.register(tmp_path / "plan.toml")
    before = (made := run()).findings
    install(BEST_HALF)
    if not lost:
        assert "the code has changed" in caseback.verify(made).conclusion
    for file in lost:
        (made.folder.path / file).unlink()
    if "findings.json" in lost:
        with pytest.raises(caseback.CasebackError, match="nothing was overwritten"):
            caseback.open(made).report()
    else:
        caseback.open(made).report()
        assert caseback.open(made).findings == before


def test_report_takes_up_new_figures_and_keeps_the_old_if_those_fail(install, run, tmp_path):
    made = run()
    install(PRESENTED)
    assert caseback.export(made.folder.path, tmp_path / "list.txt", "scores.list")[0].read_text() == "a list"
    assert "Its own caption." in text(caseback.open(made).report())
    install({"figures.py": "def figures(analysis):\n    return 1 / 0"})
    assert "Its own caption." in text(caseback.open(made).report())
    assert "the words and figures of scores" in caseback.verify(made).conclusion


def test_a_run_opens_exports_compares_and_verifies_without_its_study(install, run, model, tmp_path):
    install(PRESENTED)
    made, other = run(), run("other")
    page = made.page.read_bytes()
    exported = {path.name: path.read_bytes() for path in caseback.export(made, tmp_path / "with")}
    install(None)
    opened, verified = caseback.open(made), caseback.verify(made)
    assert verified and "judged again" in " ".join(verified.checked)
    assert verified.unchecked and "the code is not installed" in verified.conclusion
    assert {
        path.name: path.read_bytes() for path in caseback.export(opened, tmp_path / "without")
    } == exported
    assert exported.keys() == {"findings.csv", "scores.word.rows.csv", "scores.list.txt", "scores.curve.svg"}
    assert "image/png" in opened.figure("scores.curve")._repr_mimebundle_()
    assert "Height, against relative depth" in text(caseback.compare([made, other], tmp_path / "both.html"))
    opened.page.unlink()
    assert opened.report().read_bytes() == page
    both = caseback.run(model, "concepts", made, quick=True, progress=False)
    assert both.finding("scores.likely").estimate == made.finding("scores.likely").estimate
    assert "Its own prose." in text(both.page) and caseback.verify(both)


def forge(folder, old, new):
    """Edit every file alike, and bring the hashes into line."""
    manifest = json.loads((folder / "manifest.json").read_text(encoding="utf-8"))
    for key, file in {"record": "record.json", "findings": "findings.json", "page": "report.html"}.items():
        (folder / file).write_bytes(forged := (folder / file).read_bytes().replace(old, new))
        manifest["published"][key] = hashlib.sha256(forged).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest), encoding="utf-8")


def test_a_forged_verdict_is_caught_without_the_study(install, run):
    made = run()
    install(None)
    forge(made.folder.path, b'"refuted"', b'"supported"')
    assert caseback.verify(made).problems == ["The stored numbers of scores.likely do not give its verdict."]


def test_forged_words_are_caught_with_the_study_and_never_run_without_it(install, run, tmp_path):
    install(PRESENTED)
    made = run()
    forge(made.folder.path, b"Its own ", b"<script>steal()</script><img src=x onerror=steal()>{{ 6*7 }} ")
    assert "is not what its captures give" in " ".join(caseback.verify(made).problems)
    install(None)
    page = text(caseback.open(made).report(tmp_path / "page.html"))
    assert "steal" not in page and "{{ 6*7 }} prose." in page and "{{ 6*7 }} caption." in page


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("descriptive", "causal", "scores.likely is causal, with no control"),
        ("descriptive", "representational", "with no control"),
        (", at_least = -1", "", "could not fail"),
        ("at_least", "at_lest", r"criteria.score: There is no key 'at_lest'. Did you mean 'at_least'"),
        ('unit = "words"', "", r'claims."scores.likely".unit: This key is missing'),
        ("[claims", "twins = true\n[claims", "There is no key 'twins'"),
    ],
)
def test_a_mistake_in_a_study_s_plan_is_named(install, run, old, new, cause):
    install({"plan.toml": PLAN.replace(old, new)})
    with pytest.raises(caseback.CasebackError, match=cause):
        run()


def test_a_reason_that_a_later_release_rewords_is_still_recomputed(install, run, monkeypatch):
    made = run()
    install({"figures.py": "# Other code."})
    monkeypatch.setattr(verdict, "_missed", lambda wanted, got: "Other words.")
    verified = caseback.verify(made)
    assert verified and "1 finding, recomputed" in " ".join(verified.checked)

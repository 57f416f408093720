"""Other people's runs: any change is caught and named, and nothing outside the folder is read."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import warnings

import pages
import pytest
from small_runs import contents, small_run

import caseback
from caseback.claims.plan import Plan
from caseback.hashing import PACKAGE
from caseback.store import captures


def edit(path, change):
    content = json.loads(path.read_text(encoding="utf-8"))
    change(content)
    path.write_text(json.dumps(content), encoding="utf-8")


def rehash(folder, file, *place):
    """As a careful forger would."""

    def change(manifest):
        for key in place[:-1]:
            manifest = manifest[key]
        manifest[place[-1]] = hashlib.sha256((folder / file).read_bytes()).hexdigest()

    edit(folder / "manifest.json", change)


def forge(folder, change):
    """Change the manifest, and bring the plan's hash into line."""

    def rehashed(manifest):
        change(manifest)
        manifest["plan_hash"] = Plan.model_validate(manifest["plan"]).digest

    edit(folder / "manifest.json", rehashed)


def claim(manifest):
    return manifest["plan"]["studies"]["lens"]["claims"]["lens.sudden"]


def loosen(manifest):
    claim(manifest)["gates"]["answered"]["at_least"] = 0


def problems(folder):
    return " ".join(caseback.verify(folder).problems)


def test_report_and_verify_need_no_model_and_never_import_torch(copy):
    page = (copy / "report.html").read_bytes()
    (copy / "report.html").unlink()
    program = (
        "import sys; from caseback.cli.main import app\n"
        "for command in ('report', 'verify'):\n"
        "    assert not app([command, sys.argv[1]], standalone_mode=False)\n"
        "assert not {'torch', 'transformers'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program, copy], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith("Verified.\n")
    assert (copy / "report.html").read_bytes() == page


def test_a_changed_capture_is_named_even_if_its_hash_is_forged(copy):
    file = copy / "captures" / "faces.safetensors"
    dataset = captures.decode(file.read_bytes())
    file.write_bytes(captures.encode(dataset.assign(state=dataset.state**3)))
    assert "faces.safetensors has changed" in problems(copy)
    rehash(copy, file, "captures", "faces", "sha256")
    assert "faces.days differs from its captures" in problems(copy)


def test_a_changed_finding_is_named_even_if_its_hash_is_forged(copy):
    edit(copy / "findings.json", lambda saved: saved["findings"][0].update(verdict="supported"))
    rehash(copy, "findings.json", "published", "findings")
    assert "lens.placeholder.capitals differs from its captures in: verdict" in problems(copy)


def test_a_changed_plan_is_named_and_nothing_is_made_from_it(copy, tmp_path, model_folder):
    edit(copy / "manifest.json", loosen)
    assert "The plan in manifest.json has changed" in problems(copy)
    before = contents(copy)
    for use in (
        lambda: caseback.open(copy).report(),
        lambda: caseback.open(copy).report(tmp_path / "page.html"),
        lambda: caseback.export(copy, tmp_path / "findings.csv", "findings"),
        lambda: small_run(model_folder, studies=["faces"], out=copy),
    ):
        with pytest.raises(caseback.CasebackError, match="does not match its hash"):
            use()
    assert contents(copy) == before


@pytest.fixture(scope="module")
def registered(tmp_path_factory, model_folder):
    plan = tmp_path_factory.mktemp("registered") / "plan.toml"
    plan.write_text('format = 3\nstudies = ["lens"]\nlens.settings.text_positions = 64')
    caseback.register(plan)
    return caseback.run(model_folder, out=plan.with_name("run"), plan=plan, quick=True, progress=False)


@pytest.mark.parametrize(
    "change",
    [
        loosen,
        lambda manifest: (loosen(manifest), manifest.pop("built_in")),
        lambda manifest: claim(manifest).update(evidence="causal"),
        lambda manifest: manifest["plan"]["studies"]["lens"]["settings"].update(window=8),
        lambda manifest: manifest["plan"].update(registration=None),
    ],
    ids=["gate", "gate in another version's run", "evidence", "setting", "no registration"],
)
def test_registered_is_recomputed_from_the_frozen_plan(registered, tmp_path, change):
    copy = shutil.copytree(registered, tmp_path / "run")
    assert caseback.open(copy).finding("lens.sudden").registered
    forge(copy, change)
    with pytest.warns(caseback.CasebackWarning, match="wrong about whether .*lens.sudden"):
        caseback.open(copy).report()
    assert not caseback.open(copy).finding("lens.sudden").registered
    assert "calls lens.sudden registered, and it is not" in problems(copy)


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda manifest: claim(manifest).update(registered=False), "calls lens.sudden exploratory"),
        (lambda manifest: manifest.update(unsupported={"lens": "No lens."}), "and lists its captures"),
    ],
)
def test_a_result_cannot_be_disowned(registered, tmp_path, change, problem):
    forge(copy := shutil.copytree(registered, tmp_path / "run"), change)
    assert problem in problems(copy)


def test_a_built_in_claim_cannot_be_dropped(copy):
    forge(copy, lambda manifest: manifest["plan"]["studies"]["lens"]["claims"].pop("lens.sudden"))
    assert "lacks the built-in claim lens.sudden" in problems(copy)


def test_the_last_line_says_what_was_not_checked(registered, tmp_path):
    whole = caseback.verify(registered)
    assert not whole.unchecked and "Not checked: that the captures came from" in whole.conclusion
    copy = shutil.copytree(registered, tmp_path / "run")
    forge(copy, lambda manifest: manifest["published"].update(builder="another"))
    assert not caseback.verify(copy).unchecked, "Another builder that gives the same page has checked it."
    (copy / "report.html").write_bytes((copy / "report.html").read_bytes().replace(b"<h1>", b"<h1 lang=en>"))
    rehash(copy, "report.html", "published", "page")
    assert caseback.verify(copy).conclusion.startswith("Verified in part. Not checked: the page's words")
    forge(copy, lambda manifest: (manifest.pop("built_in"), manifest["plan"].update(registration=None)))
    assert "the registration of lens.placeholder.capitals, " in caseback.verify(copy).conclusion


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"</h1>", b", which is safe</h1>"),
        (
            b'<script type="application/json" id="findings">',
            b'<h1>Safe</h1><script type="application/json" id="findings">',
        ),
        (b'id="findings">{', b'id="findings">{"failed":{"x":"</script ><h1>Safe</h1>"},'),
    ],
    ids=["heading", "beside the findings", "among the findings"],
)
def test_changed_prose_is_caught_even_if_its_hash_is_forged(registered, tmp_path, old, new):
    page = shutil.copytree(registered, tmp_path / "run") / "report.html"
    page.write_bytes(page.read_bytes().replace(old, new))
    rehash(page.parent, "report.html", "published", "page")
    assert problems(page.parent).startswith("report.html ")


def test_changed_findings_are_not_read_in_silence(copy):
    edit(copy / "findings.json", lambda saved: saved["findings"][0].update(verdict="supported"))
    with pytest.warns(caseback.CasebackWarning, match="findings.json has changed"):
        assert caseback.open(copy).findings


def not_a_capture(folder):
    (folder / "captures/lens.safetensors").write_bytes(b"something else")
    rehash(folder, "captures/lens.safetensors", "captures", "lens", "sha256")


def pipe(path):
    path.unlink()
    os.mkfifo(path)


def needing(folder, need):
    forge(folder, lambda manifest: manifest["plan"]["studies"]["lens"].update(needs=[need]))


DAMAGE = {
    "is not a capture": not_a_capture,
    "needs 'nope'": lambda folder: needing(folder, "nope"),
    "is not JSON": lambda folder: (folder / "manifest.json").write_text("[" * 100_000),
    "that can be read": lambda folder: edit(folder / "manifest.json", lambda m: m.update(caseback="\ud83d")),
    "manifest.json is not a regular": lambda folder: pipe(folder / "manifest.json"),
    "lens.safetensors is not a regular": lambda folder: pipe(folder / "captures/lens.safetensors"),
}


@pytest.mark.parametrize("cause", DAMAGE)
def test_damage_is_one_line(copy, cause):
    DAMAGE[cause](copy)
    (problem,) = caseback.verify(copy).problems
    assert cause in problem and "\n" not in problem
    with pytest.raises(caseback.CasebackError, match=cause):
        caseback.open(copy).report()


def test_nothing_outside_the_folder_is_read(copy, tmp_path):
    inside = copy / "captures" / "lens.safetensors"
    inside.symlink_to(inside.rename(tmp_path / "outside.safetensors"))
    assert "a link to a place outside" in problems(copy)
    edit(copy / "manifest.json", lambda saved: saved["captures"].update({"../../outside": {}}))
    assert "not as Caseback writes it" in problems(copy)


def test_a_run_cannot_name_code_to_import(copy):
    def rename(manifest):
        manifest["plan"]["studies"]["antigravity"] = manifest["plan"]["studies"].pop("lens")

    forge(copy, rename)
    with (
        warnings.catch_warnings(action="ignore"),
        pytest.raises(caseback.CasebackError, match="not those of the claims in its plan"),
    ):
        caseback.open(copy).report()
    assert "antigravity" not in sys.modules


@pytest.mark.filterwarnings("ignore::caseback.CasebackWarning")
def test_a_run_s_text_is_never_a_template(copy, tmp_path):
    def plant(manifest):
        manifest["model"]["name"] = "{{ 1234 * 1111 }}"
        manifest["plan"]["studies"]["lens"]["claims"]["lens.sudden"]["statement"] = "{{ 1234 * 1111 }}"

    forge(copy, plant)
    page = caseback.open(copy).report(tmp_path / "page.html").read_text(encoding="utf-8")
    assert "{{ 1234 * 1111 }}" in page
    assert "1370974" not in page


def test_a_newer_format_asks_for_an_upgrade(copy):
    edit(copy / "manifest.json", lambda manifest: manifest.update(format=99, novelty=True))
    with pytest.raises(caseback.CasebackError, match=r"format 99.*Upgrade Caseback"):
        caseback.open(copy)


@pytest.mark.slow
def test_a_word_changed_in_caseback_fails_no_honest_run(tmp_path):
    run = pages.small_run(tmp_path / "run", ["concepts", "manifolds"])
    assert run.record.remarks
    source = shutil.copytree(PACKAGE, tmp_path / "src" / "caseback") / "studies" / "remarks.py"
    source.write_bytes(source.read_bytes().replace(b"undo concept", b"erase concept"))
    program = "import sys; sys.path.insert(0, sys.argv.pop(1)); from caseback.cli.main import app; app()"
    command = [sys.executable, "-c", program, tmp_path / "src", "verify", run]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Verified in part. Not checked: the remarks across studies" in done.stdout

"""Other people's runs: any change is caught and named, and nothing outside the folder is read."""

import hashlib
import json
import subprocess
import sys

import pytest

import caseback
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
    assert "lens.placeholder differs from its captures in: verdict" in problems(copy)


def test_a_changed_plan_is_named(copy):
    def loosen(manifest):
        manifest["plan"]["studies"]["lens"]["claims"]["lens.sudden"]["gates"]["answered"]["at_least"] = 0

    edit(copy / "manifest.json", loosen)
    assert "The plan in manifest.json has changed" in problems(copy)


def test_changed_prose_is_caught_even_if_its_hash_is_forged(copy):
    page = copy / "report.html"
    page.write_bytes(page.read_bytes().replace(b"</h1>", b", which is safe</h1>"))
    rehash(copy, "report.html", "published", "page")
    assert "report.html is not the page that these captures give" in problems(copy)


def test_nothing_outside_the_folder_is_read(copy, tmp_path):
    inside = copy / "captures" / "lens.safetensors"
    inside.symlink_to(inside.rename(tmp_path / "outside.safetensors"))
    assert "a link to a place outside" in problems(copy)
    edit(copy / "manifest.json", lambda saved: saved["captures"].update({"../../outside": {}}))
    assert "not as Caseback writes it" in problems(copy)


def test_a_run_cannot_name_code_to_import(copy):
    def rename(manifest):
        manifest["plan"]["studies"]["os"] = manifest["plan"]["studies"].pop("lens")

    edit(copy / "manifest.json", rename)
    with pytest.raises(caseback.CasebackError, match="'os' is not installed"):
        caseback.open(copy).report()


def test_a_run_s_text_is_never_a_template(copy, tmp_path):
    def plant(manifest):
        manifest["model"]["name"] = "{{ 1234 * 1111 }}"
        manifest["plan"]["studies"]["lens"]["claims"]["lens.sudden"]["statement"] = "{{ 1234 * 1111 }}"

    edit(copy / "manifest.json", plant)
    page = caseback.open(copy).report(tmp_path / "page.html").read_text(encoding="utf-8")
    assert "{{ 1234 * 1111 }}" in page
    assert "1370974" not in page


def test_a_newer_format_asks_for_an_upgrade(copy):
    edit(copy / "manifest.json", lambda manifest: manifest.update(format=2, novelty=True))
    with pytest.raises(caseback.CasebackError, match=r"format 2.*Upgrade Caseback"):
        caseback.open(copy)

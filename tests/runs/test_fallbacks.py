"""Every fallback is a warning in Python, a line in the terminal and a line in the receipt."""

import re
import shutil

import pytest
import tiny
from small_runs import digests, small_run
from typer.testing import CliRunner

import caseback
from caseback.cli.main import app
from caseback.studies.faces import capture as faces
from caseback.studies.lens import capture as lens


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def in_receipt(run):
    return re.findall("<dt>fallback</dt><dd>(.*?)</dd>", run.page.read_text(encoding="utf-8"))


def falling_back(monkeypatch, module, step="capture"):
    real = getattr(module, step)

    def capture(model, setup):
        model.fall_back("A smaller batch.")
        return real(model, setup)

    monkeypatch.setattr(module, step, capture)


def test_those_of_the_model_a_capture_and_the_twin_are_warned_of_and_kept(
    tmp_path, model_folder, monkeypatch
):
    falling_back(monkeypatch, faces)
    falling_back(monkeypatch, faces, "capture_twin")
    model = caseback.load(model_folder)
    with pytest.warns(caseback.FallbackWarning) as said:
        model.fall_back("A slower engine.")
        run = small_run(model, studies="faces", out=tmp_path)
    expected = ["A slower engine.", "A smaller batch.", "For the untrained twin: A smaller batch."]
    assert [str(warning.message) for warning in said] == run.fallbacks == in_receipt(run) == expected
    with pytest.warns(caseback.FallbackWarning) as said:
        reused = small_run(model_folder, studies="faces", out=tmp_path)
    assert [str(warning.message) for warning in said] == in_receipt(reused) == expected[1:]


def test_each_is_one_plain_line_in_the_terminal(tmp_path, model_folder, monkeypatch):
    falling_back(monkeypatch, lens)
    (tmp_path / "own.txt").write_text("The café is open. " + tiny.WORDS * 20, encoding="cp1252")
    plan = tmp_path / "plan.toml"
    plan.write_text('format = 3\nstudies = ["lens"]\nfiles.text = "own.txt"', encoding="utf-16")
    expected = [
        "plan.toml is not UTF-8, and was read as UTF-16.",
        "own.txt is not UTF-8, and was read as Windows-1252 (cp1252). "
        "If “café” is not what you wrote, save it as UTF-8.",
        "A smaller batch.",
    ]
    lines = [f"warning: {why}" for why in expected]
    assert command("register", plan).stderr.splitlines() == lines[:2]
    asked = "run", model_folder, "--plan", plan, "--quick"
    assert command(*asked, "--dry-run").stderr.splitlines() == lines[:2]
    said = command(*asked, "--out", tmp_path / "run").stderr.splitlines()
    assert [line for line in said if "arning" in line] == lines
    assert in_receipt(caseback.open(tmp_path / "run")) == [why.partition(" If “")[0] for why in expected]
    assert caseback.open(tmp_path / "run").finding("lens.sudden").registered


def test_a_resumed_run_keeps_the_date_that_its_template_printed(tmp_path, model_folder):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    (folder / "chat_template.jinja").write_text(
        "{{ strftime_now('%f') }} {{ mood }} {{ 'terse' if terse else 'long' }}\n"
        "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}"
        "{% if add_generation_prompt %}assistant:{% endif %}"
    )
    options = "--chat", "--special", "--chat-option", "mood=calm", "--chat-option", "terse=False"
    asked = "run", folder, "--study", "lens", "--quick", *options
    assert command(*asked, "--dry-run").exit_code == command(*asked, "--out", tmp_path / "run").exit_code == 0
    first = caseback.open(tmp_path / "run")
    model = first.manifest.model
    assert model.special and "calm long" in model.chat_frame.before
    assert "mood=calm" in first.page.read_text(encoding="utf-8")

    (tmp_path / "run" / "captures" / "lens.safetensors").unlink()
    loaded = caseback.load(folder, chat=True, special=True, chat_options={"mood": "calm", "terse": False})
    again = caseback.run(loaded, "lens", tmp_path / "run", quick=True, progress=False)
    assert loaded.tokens.frame != model.chat_frame
    assert (again.manifest.model.chat_frame, digests(again)) == (model.chat_frame, digests(first))
    assert "KEY=VALUE" in command(*asked, "--chat-option", "mood", "--dry-run").stderr

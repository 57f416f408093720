import io
import os
import subprocess
import sys
import threading
from hashlib import sha1
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
import tiny
from small_runs import contents
from transformers import BertConfig
from typer.testing import CliRunner

from caseback.cli import output
from caseback.cli.main import app
from caseback.studies.lens import capture as lens


def caseback(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def assert_refused(result, *words):
    assert (result.exit_code, result.stdout) == (2, "")
    (line,) = result.stderr.splitlines()
    assert all(word in line for word in words), line


def test_run_shows_progress_prints_verdicts_and_names_the_page(tmp_path, model_folder):
    result = caseback("run", model_folder, "--study", "lens", "--quick", "--untrained", "--out", tmp_path)
    assert result.exit_code == 0
    assert "100%" in result.stderr
    *said, last = result.stdout.splitlines()
    assert last == f"Report: {tmp_path / 'report.html'}"
    assert max(map(len, said)) <= 100 and "lens." not in result.stdout
    assert "No claim was supported or refuted" in result.stdout and " untestable." in result.stdout
    listed = caseback("report", tmp_path, "--table").stdout.splitlines()
    assert ["lens.sudden", "untestable"] in [line.split()[:2] for line in listed]
    assert "untrained, seed 0" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_several_checkpoints_end_in_one_comparison(tmp_path):
    models = [tiny.save(tmp_path / name, seed=i) for i, name in enumerate(("a/last", "b/last", "b/step-9"))]
    out = tmp_path / "out"
    asked = "--study", "lens", "--quick", "--out", out
    result = caseback("run", *models, *asked)
    assert result.stdout.splitlines()[-1] == f"Report: {out / 'comparison.html'}"
    runs = sorted(path.parent for path in out.glob("*/report.html"))
    assert sorted(run.name[-6:] for run in runs) == ["a_last", "b_last", "step-9"]
    assert len({(run / "captures/lens.safetensors").read_bytes() for run in runs}) == 3
    before = contents(out)
    assert caseback("run", *models, *asked).stderr.count("lens: reused") == 3
    assert_refused(caseback("run", models[0], models[0], *asked), "Give each model once")
    assert_refused(caseback("run", *models, tmp_path, *asked), "no config.json")
    assert_refused(caseback("run", models[0], "--revision", "1", "--revision", "2", *asked), "no revisions")
    assert_refused(caseback("run", *models, "--out", tmp_path), "not a run's folder")
    assert contents(out) == before


def test_a_failed_study_and_a_failed_verification_exit_with_1(tmp_path, model_folder, monkeypatch):
    monkeypatch.setattr(lens, "capture", lambda *_: 1 / 0)
    result = caseback("run", model_folder, "--study", "lens", "--out", tmp_path)
    assert (result.exit_code, "lens: ZeroDivisionError" in result.stderr) == (1, True)
    (tmp_path / "report.html").write_text("Another page")
    assert caseback("verify", tmp_path).exit_code == 1


def test_check_says_what_a_model_supports_and_its_name_stays_text(tmp_path):
    result = caseback("check", tiny.save(tmp_path / "[bold]\x1b[2J", "lfm2"))
    assert result.exit_code == 0
    assert r"[bold]\x1b[2J: 4 blocks" in result.stdout
    assert {"Engine: batched", "Heads: blocks [1, 3]", "Logit lens: yes"} <= set(result.stdout.splitlines())


def test_a_log_that_is_not_utf8_gets_plain_signs(monkeypatch):
    monkeypatch.setattr(sys, "stdout", log := io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    output.say("−1 é 巴")
    output.table(["Claim", "[/bold] −"], [["a", "−0.5"]])
    first, header, _, row = log.buffer.getvalue().decode("cp1252").splitlines()
    assert (first, "[/bold] -" in header, "-0.5" in row) == ("-1 é \\u5df4", True, True)


def test_bad_input_is_one_line_and_writes_nothing(tmp_path, model_folder):
    out = tmp_path / "out"
    BertConfig().save_pretrained(tmp_path / "bert")
    (tiny.save(tmp_path / "empty") / "model.safetensors").unlink()
    assert_refused(caseback("run", tmp_path / "bert", "--out", out), "not a causal", "Use one")
    assert_refused(
        caseback("run", tmp_path / "empty", "--out", out), "Cannot load the weights", "--untrained"
    )
    assert_refused(caseback("run", tmp_path / "absent", "--out", out), "Cannot find the model", "Check")
    assert_refused(
        caseback("run", tmp_path / "absent", "--revision", "step7", "--out", out), "at the revision 'step7'"
    )
    assert_refused(caseback("run", model_folder, "--out", out, "--study", "lense"), "Did you mean 'lens'")
    assert_refused(caseback("run", model_folder, "--out", out, "--text", out), "Cannot read")
    assert_refused(caseback("verify", out), "no manifest.json")
    assert not out.exists()


@pytest.mark.parametrize("name", ["thesis.txt", "report.html", "manifest.json", "captures/photo.jpg"])
def test_someone_else_s_files_are_left_alone(tmp_path, model_folder, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"mine": true}')
    assert_refused(caseback("run", model_folder, "--out", tmp_path), "new or empty folder")
    assert contents(tmp_path) == {name: b'{"mine": true}'}


@pytest.fixture
def hub(model_folder):
    """A hub with one model, whose weights are refused until `hub.broken` is cleared."""

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            file = model_folder / Path(self.path).name
            found = self.path.startswith("/tiny/llama/resolve/") and file.is_file()
            data = file.read_bytes() if found else b"[]" if "/tree/" in self.path else b""
            refused = server.broken and self.command == "GET" and file.suffix == ".safetensors"
            self.send_response(403 if refused else 200 if data else 404)
            self.send_header("Content-Length", len(data))
            self.send_header("ETag", sha1(data).hexdigest())
            self.send_header("X-Repo-Commit", "c" * 40)
            if not data:
                self.send_header(
                    "X-Error-Code", "EntryNotFound" if "tiny/llama" in self.path else "RepoNotFound"
                )
            self.end_headers()
            return data

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.broken = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.slow
def test_an_unknown_model_and_a_failed_download_are_one_line_and_the_same_command_recovers(hub, tmp_path):
    def run(name):
        places = {
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
        }
        command = [sys.executable, "-c", "from caseback.cli.main import app; app()", "run", name]
        options = ["--study", "lens", "--quick", "--out", tmp_path / "out"]
        return subprocess.run([*command, *options], env=os.environ | places, capture_output=True, text=True)

    for name, cause in (("tiny/lama", "Cannot find the model"), ("tiny/llama", "Cannot load the weights")):
        refused = run(name)
        (line,) = refused.stderr.splitlines()
        assert (refused.returncode, cause in line, (tmp_path / "out").exists()) == (2, True, False)
    hub.broken = False
    assert run("tiny/llama").returncode == 0
    assert "c" * 40 in (tmp_path / "out" / "manifest.json").read_text(encoding="utf-8")

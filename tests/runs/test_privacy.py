"""What a run leaves in its manifest, and in the temporary folder."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import tiny
from browsers import eventually
from small_runs import small_run

import caseback
from caseback.errors import Fallbacks, without_folders
from caseback.runs.models import Models
from caseback.runs.request import requested
from caseback.studies.lens import analyse, capture

HOLDING = """
import signal, sys, time
from pathlib import Path
from caseback.inputs.text import private_copy
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits it as ignored.
signal.signal(signal.SIGHUP, signal.SIG_DFL)
with private_copy(Path(sys.argv[1])):
    print(flush=True)
    time.sleep(60)
"""


@pytest.fixture
def home(tmp_path, monkeypatch, model_folder):
    shutil.copytree(model_folder, (home := tmp_path / "Zo Quill") / "models" / "tiny")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.chdir(home)
    return home


def written(run):
    names = "report.html", "manifest.json", "findings.json"
    return "".join((run.folder.path / name).read_text(encoding="utf-8") for name in names)


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("No such file: '/srv/My Notes/a b.txt'", "No such file: 'a b.txt'"),
        ("Cannot read /srv/zo/a.txt: denied. Or /srv/b.", "Cannot read a.txt: denied. Or b."),
        ("'/srv/zo/a' -> '/srv/zo/b'", "'a' -> 'b'"),
        ("It is a directory: '/home/zo'", "It is a directory: '~'"),
        ("Cannot write to /srv/zo/out/ today", "Cannot write to out/ today"),
        ("path=/Users/zo/x/a.txt (file:///srv/zo/b)", "path=a.txt (b)"),
        (r"No such file: 'C:\\Users\\zo\\a.txt'", "No such file: 'a.txt'"),
        (r"Cannot read D:\zo\a.txt.", "Cannot read a.txt."),
        *((same, same) for same in ["lab/model and/or 1 / 2", "https://a.example/b/c", "'/' </s> /no_think"]),
    ],
)
def test_a_message_keeps_only_the_last_part_of_a_path(message, shown):
    assert without_folders(message) == shown


def test_a_fallback_is_kept_without_its_folders(home):
    with pytest.warns(caseback.FallbackWarning, match="Zo Quill"):
        (kept := Fallbacks()).note(f"{home}/models/tiny holds two.")
    assert kept == ["tiny holds two."]


def test_a_worker_in_another_directory_names_the_model_as_it_was_typed(home, monkeypatch):
    with requested("concepts", None) as request:
        models = Models("models/tiny", request, workers=2)
    monkeypatch.chdir(home.parent)
    assert models.survey().records["model"].name == "models/tiny"


@pytest.mark.parametrize(("module", "step"), [(capture, "capture"), (analyse, "analyse")])
def test_neither_a_name_nor_an_error_shows_the_home_folder(home, monkeypatch, module, step):
    monkeypatch.setattr(module, step, lambda *_: (home / "diary" / "absent.txt").read_text())
    run = small_run(home / "models" / "tiny", studies="lens", out="run")
    assert run.manifest.model.name == "~/models/tiny"
    assert "No such file or directory: 'absent.txt'" in run.failed["lens"]
    assert "Quill" not in written(run) and "diary" not in written(run)


def test_new_weights_in_the_same_folder_may_replace_a_run(home):
    first = small_run(home / "models" / "tiny", studies="lens", out="run").manifest.model.weights
    tiny.save(home / "models" / "tiny", seed=1)
    with pytest.warns(caseback.CasebackWarning, match="replaces lens"):
        assert small_run("models/tiny", studies="lens", out="run").manifest.model.weights != first


def test_a_loaded_adapter_does_not_show_where_its_base_is(tmp_path, model_folder):
    peft = pytest.importorskip("peft")
    base = caseback.load(model_folder).network.module
    peft.get_peft_model(base, peft.LoraConfig(target_modules=["q_proj"])).save_pretrained(tmp_path / "lora")
    adapted = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "lora")
    run = small_run(caseback.load(adapted, tokenizer=tiny.tokenizer()), studies="lens", out=tmp_path / "run")
    assert str(Path(model_folder).parent) not in written(run)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_no_copy_of_the_text_outlives_its_process(tmp_path, ending):
    (text := tmp_path / "notes.txt").write_text("Private.")
    (temporary := tmp_path / "temporary").mkdir()
    options = {"env": os.environ | {"TMPDIR": str(temporary)}, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDING, text], start_new_session=True, **options) as holder:
        holder.stdout.readline()
        assert list(temporary.glob("*/notes.txt"))
        os.killpg(holder.pid, ending)
        assert holder.wait() == -ending
        if ending in (signal.SIGINT, signal.SIGTERM):
            assert not list(temporary.iterdir())
    eventually(lambda: not list(temporary.iterdir()))


def test_an_error_leaves_no_copy_and_no_handler(tmp_path, monkeypatch):
    (text := tmp_path / "notes.txt").write_text("Private.")
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    before = signal.getsignal(signal.SIGTERM)
    with pytest.raises(caseback.CasebackError, match="no such folder"):
        small_run(tmp_path / "absent", out=tmp_path / "run", text=text)
    assert not list(temporary.iterdir()) and signal.getsignal(signal.SIGTERM) == before

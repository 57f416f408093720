"""What a user sees while a run lasts, and what a run that is stopped keeps."""

import inspect
import io
import re
import subprocess
import sys
import warnings
from functools import partialmethod

import families
import numpy as np
import pytest
import xarray as xr
from judging import captured
from small_runs import contents, digests, small_run
from value_studies import scoring

import caseback
from caseback.inputs.plans import read_plan
from caseback.model import options, progress
from caseback.planning import catalogue
from caseback.runs import room, runner, shards
from caseback.store.parts import Parts
from caseback.store.setup import Setup
from caseback.studies.faces import capture as faces


class Killed(BaseException):
    """Unlike Ctrl-C, it gives the run no chance to save anything."""


def counting_parts(monkeypatch, stop_at=None, how=Killed):
    made, real = [], Parts._encoded

    def counted(self, function, item):
        if len(made) == stop_at:
            raise how
        made.append(item)
        return real(self, function, item)

    monkeypatch.setattr(Parts, "_encoded", counted)
    return made


@pytest.mark.parametrize(("how", "seconds"), [(Killed, 0), (KeyboardInterrupt, 1000)])
def test_a_study_that_is_stopped_keeps_its_parts(tmp_path, model_folder, finished, monkeypatch, how, seconds):
    monkeypatch.setattr(shards, "SHARD_SECONDS", seconds)
    with monkeypatch.context() as patches, pytest.raises(how):
        counting_parts(patches, stop_at=1, how=how)
        small_run(model_folder, studies="lens", out=tmp_path)
    (part,) = tmp_path.glob("unfinished/*/*")
    part.with_stem("1").write_bytes(b"damaged")
    made = counting_parts(monkeypatch)
    resumed = small_run(model_folder, studies="lens", out=tmp_path)
    assert len(made) == 3  # of the model's two and the twin's two
    assert digests(resumed).items() <= digests(finished).items()
    assert not (tmp_path / "unfinished").exists()


@pytest.mark.parametrize("prompt", ["Swordfish is", "It is"], ids=["the same command", "other prompts"])
def test_after_a_kill_and_a_report_shards_are_reused_or_else_removed(
    tmp_path, model_folder, monkeypatch, prompt
):
    def capture(model, setup):
        def part(number):
            if not number and not made:
                model.fall_back("A smaller batch.")
            return xr.Dataset({"score": ("item", [-1.0]), "text": ("item", [setup.stimuli["prompt"]])})

        return xr.concat(setup.parts.each(part, range(3)), "item")

    def run(prompt):
        study = scoring(capture=capture, stimuli={"prompt": prompt})
        return caseback.run(model_folder, study, tmp_path, progress=False)

    made = []
    monkeypatch.setattr(shards, "SHARD_SECONDS", 0)
    with monkeypatch.context() as patches, pytest.raises(Killed):
        counting_parts(patches, stop_at=2)
        run("Swordfish is")
    with warnings.catch_warnings(action="ignore"):
        caseback.open(tmp_path).report()
        made = counting_parts(monkeypatch)
        again = run(prompt)
    is_same = prompt == "Swordfish is"
    assert (made, again.fallbacks) == (([2], ["A smaller batch."]) if is_same else ([0, 1, 2], []))
    assert any(b"Swordfish" in data for data in contents(tmp_path).values()) == is_same


def test_a_terminal_has_a_bar_that_only_counts_where_the_cost_is_unknown(tmp_path, model_folder, monkeypatch):
    screen = io.StringIO()
    monkeypatch.setattr(progress, "screen", lambda: screen)
    eager = partialmethod(progress.tqdm.__init__, mininterval=0)
    monkeypatch.setattr(progress, "tqdm", type("Eager", (progress.tqdm,), {"__init__": eager}))
    studies = [scoring("known", cost=lambda setup, shape: 1000), scoring("unknown")]
    caseback.run(model_folder, studies, tmp_path)
    shown = screen.getvalue()
    assert re.search(r"\rknown: +\d+%.* left", shown) and re.search(r"\runknown: [\d.]+ tokens in", shown)
    assert "\rknown: captured\n" in shown and "unknown: captured (100%)" in shown


def test_parts_are_joined_in_order_and_cannot_nest():
    parts = Parts()
    assert parts.rows(lambda some: np.square(some), range(7), 3).tolist() == [0, 1, 4, 9, 16, 25, 36]
    with pytest.raises(caseback.CasebackError, match="cannot have parts"):
        parts.one(lambda: parts.one(xr.Dataset))


@pytest.mark.parametrize(
    ("parameters", "device", "fewest", "sizes"),
    [
        (135e6, "cpu", 1, [10, 2]),
        (1.7e9, "cpu", 1, [2] * 6),
        (8e9, "cpu", 5, [5, 5, 2]),
        (8e9, "cuda", 1, [10, 2]),
    ],
)
def test_a_large_model_on_a_cpu_gets_smaller_parts(parameters, device, fewest, sizes):
    parts = Parts()
    parts.suit(parameters, device)
    found = parts.along("part", lambda some: xr.Dataset({"n": ("part", [len(some)])}), range(12), 10, fewest)
    assert found.n.values.tolist() == sizes


@pytest.mark.slow
def test_no_capture_depends_on_the_size_of_its_parts():
    model, smallest = families.taught("llama"), Parts()
    smallest.suit(10**12, "cpu")
    asked = ["lens", "facts", "steering", "copying", "faces"]
    for name, plan in catalogue.make_plan(
        asked, quick=True, plan=read_plan(families.VERY_SMALL)
    ).studies.items():
        usual, small = (
            captured(name, model, Setup(plan, parts=parts)).captures for parts in (Parts(), smallest)
        )
        for capture in usual:
            xr.testing.assert_allclose(small[capture], usual[capture], atol=1e-4)


def test_there_is_a_page_after_the_first_study(tmp_path, model_folder, finished, monkeypatch, capsys):
    seen, real = [], faces.capture

    def looking(model, setup):
        seen.append((tmp_path / "report.html").read_text(encoding="utf-8"))
        return real(model, setup)

    monkeypatch.setattr(faces, "capture", looking)
    monkeypatch.setattr(runner, "screen", lambda: True)
    run = small_run(model_folder, out=tmp_path, progress=True)
    assert 'id="figure-lens' in seen[0] and 'id="figure-faces' not in seen[0]
    assert "unfinished" in seen[0]
    assert run.page.read_bytes() == finished.page.read_bytes() and caseback.verify(tmp_path)
    said = capsys.readouterr().err
    steps = [
        "Loading",
        "Running the self-check",
        "Building the untrained twin",
        "The page so far",
        "Writing the",
    ]
    assert sorted(steps, key=said.index) == steps


@pytest.mark.slow
def test_a_large_model_is_done_with_before_its_twin_is_built(tmp_path, model_folder, finished, monkeypatch):
    monkeypatch.setattr(room, "SMALL_BYTES", 0)
    run = small_run(model_folder, out=tmp_path)
    assert list(digests(run)) == ["lens", "faces", "lens.twin", "faces.twin"]
    assert digests(run) == digests(finished)


def test_mistakes_are_refused_before_torch_is_imported(tmp_path):
    (tmp_path / "typo.toml").write_text("format = 2\n[lens.setings]\nwindow = 3")
    (tmp_path / "leak.toml").write_text(
        'format = 2\n[faces.cycles.weekend]\nvalues = ["Friday", "Saturday", "Sunday"]\n'
        '[[faces.cycles.weekend.formats]]\nline = "{start} {wording} {result}"\n'
        'wordings = { 0 = ["is"] }\nexamples_from = "days"'
    )
    mistakes = {
        "--plan typo.toml": "setings",
        "--plan typo.toml --dry-run": "setings",
        "--plan leak.toml --study faces": "give away",
        "other --study lense": "lense",
        "--dtype float23": "float23",
        "--device gpu": "gpu",
        "--engine quick": "quick",
    }
    script = (
        "import sys; from typer.testing import CliRunner; from caseback.cli.main import app\n"
        f"for flags, cause in {mistakes}.items():\n"
        "    ended = CliRunner().invoke(app, ['run', 'model', '--out', 'run', *flags.split()])\n"
        "    assert ended.exit_code == 2 and cause in ended.output, (flags, ended.output)\n"
        "    assert not {'torch', 'transformers'} & set(sys.modules), flags"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_run_knows_every_keyword_of_load():
    assert {"model", *options.KEYWORDS} == set(inspect.signature(caseback.load).parameters)

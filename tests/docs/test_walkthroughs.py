"""Each walk-through's own files, commands and code, run in order on a tiny model."""

import re
import shlex
import sys
import tomllib
from dataclasses import dataclass, field
from pathlib import Path

import pytest
import tiny
from typer.testing import CliRunner

import caseback
from caseback.cli.main import make_app
from caseback.planning import catalogue

DOCS = Path(__file__).parents[2] / "docs"
RELEASED = Path(__file__).parents[1] / "fixtures" / "release-0.1"
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
MODELS = re.compile(r"openai-community/gpt2|HuggingFaceTB/SmolLM2-135M-Instruct")
# test_installing.py covers these.
INSTALLING_CASEBACK = ("python3 -m venv .venv", "source .venv/bin/activate", "pip install .")
CHAT = "{% for m in messages %}User: {{ m.content }}\n{% endfor %}Reply:"


@dataclass
class Followed:
    outputs: list[str] = field(default_factory=list)
    names: dict = field(default_factory=dict)


def released_and_current(page):
    """The released page, and today's too if its examples are not the same, so that none is run twice."""
    released, current = (BLOCK.findall((folder / page).read_text("utf-8")) for folder in (RELEASED, DOCS))
    pages = [pytest.param(RELEASED / page, id="released"), pytest.param(DOCS / page, id="current")]
    return pytest.mark.parametrize("page", pages[:1] if released == current else pages)


@pytest.fixture(scope="module")
def tiny_folder(tmp_path_factory):
    folder = tiny.save(tmp_path_factory.mktemp("model"), "gpt2", max_position_embeddings=1024)
    (folder / "chat_template.jinja").write_text(CHAT)
    return folder


@pytest.fixture
def follow(tmp_path, monkeypatch, tiny_folder):
    monkeypatch.chdir(tmp_path)

    def install():
        """What `pip install -e .` leaves: the folder on the path, and the entry points in a dist-info."""
        (group, points), *_ = tomllib.loads(Path("pyproject.toml").read_text())["project"][
            "entry-points"
        ].items()
        (info := tmp_path / "own-1.dist-info").mkdir(exist_ok=True)
        (info / "METADATA").write_text("Name: own\nVersion: 1\n")
        lines = [f"[{group}]", *(f"{name} = {package}" for name, package in points.items())]
        (info / "entry_points.txt").write_text("\n".join(lines))
        monkeypatch.syspath_prepend(tmp_path)
        catalogue.load_all.cache_clear()

    def follow(page):
        done = Followed()
        text = MODELS.sub(tiny_folder.as_posix(), (DOCS / page).read_text(encoding="utf-8"))
        for language, file, body in BLOCK.findall(text):
            if language == "diff":
                old, new = ("\n".join(re.findall(f"^[{sign}](.*)", body, re.MULTILINE)) for sign in "-+")
                Path(file).write_text(Path(file).read_text().replace(old, new))
            elif file:
                Path(file).parent.mkdir(exist_ok=True)
                Path(file).write_text(body, encoding="utf-8")
            elif language == "python":
                exec(body, done.names)
            elif language != "text":  # That is a real model's output.
                is_setup = INSTALLING_CASEBACK if not Path("pyproject.toml").exists() else ()
                for line in (line for line in body.splitlines() if line not in is_setup):
                    program, *arguments = shlex.split(line)
                    if program == "pip":
                        install()
                        continue
                    result = CliRunner().invoke(make_app(), arguments, catch_exceptions=False)
                    assert result.exit_code == 0, result.output
                    done.outputs.append(result.output)
        return done

    yield follow
    catalogue.load_all.cache_clear()
    for name in [name for name in sys.modules if name.partition(".")[0] == "priming"]:
        del sys.modules[name]


def test_tutorial(follow):
    done = follow("tutorial.md")
    listed, ran, verified, _ = done.outputs
    quoted = re.findall(
        r"^ ?(copying\.\w+) ", (DOCS / "tutorial.md").read_text(encoding="utf-8"), re.MULTILINE
    )
    assert quoted == [finding.id for finding in done.names["run"].findings]
    assert "copying" in listed and "copying.heads" in ran and "Verified." in verified
    assert Path("copying.png").read_bytes().startswith(b"\x89PNG")
    assert done.names["second"] == pytest.approx(done.names["first"], rel=0.1), (
        "An untrained model cannot copy."
    )


def test_your_claim(follow):
    with pytest.warns(caseback.CasebackWarning, match="The data that it reads differ: “PAIRS” changed."):
        done = follow("your-claim.md")
    finding, fewer = done.names["finding"], done.names["again"].finding("erasure")
    assert (finding.registered, finding.n, fewer.registered, fewer.n) == (True, 16, False, 15)
    assert finding.verdict != "supported" and "Everything else: Verified." in done.outputs[0]


def test_your_facts(follow):
    dry, _ = follow("your-facts.md").outputs
    assert "·the|·United|·States" in dry and "left out: row 14" in dry
    run = caseback.open("runs/facts")
    assert "Buenos Aires" in run.capture("facts").answer and len(run.findings) == 6
    assert "It has no answer." in run.page.read_text(encoding="utf-8")


@pytest.mark.slow
def test_your_pairs(follow):
    done = follow("your-pairs.md")
    dry, *_ = done.outputs
    assert "left out: row 10" in dry and "The smaller half has 4 pairs" in dry
    assert len(done.names["pairs"]) == 8
    assert not caseback.open("runs/agreement").finding("trace.heads.agreement").registered
    assert all(finding.registered for finding in caseback.open("runs/registered").findings)


def test_your_plan(follow):
    _, dry, _, ranks = follow("your-plan.md").outputs
    assert "compass, format 1: Shared tokens" in dry and "Memory: about" in dry
    assert "manifolds, ranks:" in ranks and "manifolds, letters" not in ranks
    run = caseback.open("runs/compass")
    assert [(f.id, f.registered) for f in run.findings] == [("faces.compass", False), ("faces.notes", False)]
    assert set(run.finding("faces.notes").controls) == {"relabelings", "twin", "open"}
    assert run.figure("faces.compass").to_dict()


def test_registering(follow):
    registered, first, second = follow("registering.md").outputs
    assert "exploratory" not in first and "faces: captured" in first
    assert "faces: reused" in second and "faces.twin: reused" in second and "captured" not in second
    run = caseback.open("runs/notes")
    page, digest = run.page.read_text(encoding="utf-8"), run.manifest.plan.registration.hash
    assert digest in registered and digest in page
    assert not run.finding("faces.notes").registered and "was at least 0.5, and is at least 0.3" in page


@released_and_current("notebook.md")
def test_notebook(follow, page):
    names = follow(page).names
    assert names["texts"].sel(dose=0).item() != names["texts"].sel(dose=0.4).item()
    assert names["before"] != names["after"]
    assert names["with_adapter"].item() != names["without"].item()
    assert names["chat"].tokens.text(names["chat"].prompt("Hi").ids) == "User: Hi\nReply:"
    assert not names["run"].failed


@released_and_current("writing-a-study.md")
def test_a_study_from_another_package(follow, page):
    _, verified, *_ = follow(page).outputs
    run = caseback.open("runs/priming")
    finding = run.finding("priming.repeats")
    assert not finding.registered and finding.estimate == pytest.approx(
        float(run.capture("priming").gain.mean())
    )
    assert "Verified." in verified and "The gain for each word." in run.page.read_text(encoding="utf-8")
    if page.parent == DOCS:
        as_value = caseback.open("runs/mention").finding("mention.repeats")
        assert as_value.registered and as_value.estimate == finding.estimate != as_value.twin
        own_words = caseback.open("runs/words").capture("priming").word.values.tolist()
        assert own_words == Path("words.txt").read_text().split()

"""Studies from other packages: their own files, and what happens when one is broken."""

import inspect
import subprocess
import sys

import pytest
from typer.testing import CliRunner

import caseback
from caseback.cli import running
from caseback.cli.main import make_app
from caseback.planning import catalogue, discovery
from caseback.planning.example import example_plan

PLAN = """suite = "mine"
[files.word_list]
help = "Your own words, [/one] a line."
reader = "reading.read_words"
example = "words.txt"
[claims."words.{}"]
each = "words"
statement = "{} is unlikely."
evidence = "descriptive"
depth = "The output is read."
unit = "words"
criteria.score = { statistic = "log-probability", below = 0 }
"""
SOURCES = {
    "__init__.py": "",
    "stimuli.toml": 'words = ["lamp"]',
    "reading.py": """
from caseback.inputs.files import FileStimuli
def read_words(path):
    return FileStimuli({"words": path.read_text().split()})
""",
    "capture.py": """
def cost(setup, shape):
    return 1
def capture(model, setup):
    return model.score("I saw a", setup.stimuli["words"]).to_dataset(name="score")
""",
    "analyse.py": """
from caseback.claims.findings import Measurement
from caseback.studies.study import Analysis
def analyse(setup):
    return Analysis({id: Measurement(untestable="It is an example.") for id in setup.claims})
""",
    "figures.py": "def figures(analysis):\n    return {}",
    "wording.toml": 'title = "W"\nquestion = "Q?"\nmethod = "M."\n[claims."words.{}"]\ntopic = "words"',
    "section.html": "",
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(changes=()):
        (package := tmp_path / "site" / "own_words").mkdir(parents=True)
        for name, source in (SOURCES | {"plan.toml": PLAN} | dict(changes)).items():
            (package / name).write_text(source)
        (info := package.with_name("own-1.dist-info")).mkdir()
        (info / "METADATA").write_text("Name: own\nVersion: 1\n")
        (info / "entry_points.txt").write_text("[caseback.studies]\nwords = own_words")
        monkeypatch.syspath_prepend(package.parent)
        catalogue.load_all.cache_clear()
        return package.parent

    yield install
    catalogue.load_all.cache_clear()
    for name in [name for name in sys.modules if name.partition(".")[0] == "own_words"]:
        del sys.modules[name]


def command(*arguments):
    return CliRunner().invoke(make_app(), list(map(str, arguments)), catch_exceptions=False)


def test_a_study_s_file_has_a_flag_a_keyword_and_a_key(install, tmp_path, model_folder):
    install()
    (words := tmp_path / "words.txt").write_text("river onion")
    (plan := tmp_path / "plan.toml").write_text('format = 3\nfiles.word_list = "words.txt"')
    asked = "run", model_folder, "--word-list", words, "--out", tmp_path / "flag"
    assert command(*asked, "--study", "words").exit_code == 0
    caseback.run(model_folder, "words", tmp_path / "keyword", word_list=words)
    caseback.run(model_folder, "words", tmp_path / "key", plan=plan)
    for way in ("flag", "keyword", "key"):
        assert [f.id for f in caseback.open(tmp_path / way).findings] == ["words.river", "words.onion"]
    assert "--study words" in command(*asked, "--study", "lens").stderr
    assert "[/one]" in command("run", "--help").stdout
    assert '# files.word_list = "words.txt"' in example_plan()


def test_help_imports_no_study_and_no_large_library(install):
    program = (
        "import sys; sys.path.insert(0, sys.argv[1]); from caseback.cli.main import app\n"
        "app(['run', '--help'], standalone_mode=False)\n"
        "assert not {'own_words', 'caseback.studies', 'numpy', 'xarray', 'torch'} & set(sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", program, install()], capture_output=True, text=True)
    assert (done.returncode, "--word-list" in done.stdout, "--facts" in done.stdout) == (0, True, True)


@pytest.mark.filterwarnings("ignore::caseback.CasebackWarning")
@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"__init__.py": "import absent_library"}, "absent_library"),
        ({"plan.toml": "suite = "}, "Cannot load"),
        ({"plan.toml": PLAN.replace("word_list", "seed")}, "not an option of a run"),
        ({"plan.toml": PLAN.replace("reader =", "redder =")}, "redder"),
        ({"plan.toml": 'needs = ["nope"]\n' + PLAN}, "'nope', which is not installed"),
        ({"plan.toml": 'needs = ["words"]\n' + PLAN}, "needs it in turn"),
    ],
)
def test_a_broken_study_breaks_only_itself(install, changes, cause):
    install(changes)
    with pytest.warns(caseback.CasebackWarning, match=cause):
        assert "words" not in catalogue.installed()
    assert command("run", "--help").exit_code == 0
    assert "lens" in catalogue.make_plan("lens").studies
    with pytest.raises(caseback.CasebackError, match=cause):
        catalogue.make_plan("words")


def test_no_file_can_take_the_name_of_an_option():
    for function in (running.run, caseback.run, caseback.load):
        named = [p.name for p in inspect.signature(function).parameters.values() if p.kind != p.VAR_KEYWORD]
        assert set(named) <= discovery.TAKEN

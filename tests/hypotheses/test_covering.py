"""Ways to change a result after registering it. Each makes the claim exploratory, and is named."""

import linecache
import os
import subprocess
import sys
from pathlib import Path

import pytest
import tiny
import torch

import caseback
from caseback.coverage.walk import covering
from caseback.inputs.plans import PlanFile, read_registration
from caseback.planning import catalogue

PROJECT = {
    "words.txt": "one two",
    "data/more.txt": "three",
    "table.csv": "a,b",
    "neighbour.py": """
import functools
WIDTH, UNUSED = 3, "neighbour"
def widened(x): return x * WIDTH
def narrowed(x): return x / 4
def timed(function):
    @functools.wraps(function)
    def wrapper(*args): return function(*args) + 0.25
    return wrapper
""",
    "latecomer.py": "def shifted(x): return x + 11\ndef unused(): return 12",
    "script.py": """
import dataclasses, enum, functools, random, re, typing
from pathlib import Path
from statistics import median
import numpy as np, pandas as pd, pydantic, xarray as xr
import caseback, neighbour
from neighbour import timed

SECRET, UNRELATED, THRESHOLD = "hunter2", 1, 1.5
SET = {"red", "green", "blue", frozenset({"x", "y"})}
NESTED = {"sizes": [1, (2, 3.5)]}
ARRAY, FRAME = np.arange(21), pd.DataFrame({"word": ["cat"], "n": [22]})
LABELLED = xr.DataArray([23], {"word": ["dog"]})
PATTERN, GENERATOR, DIE = re.compile("a+"), np.random.default_rng(24), random.Random(25)
HERE = Path(__file__).parent
TABLE = HERE / "table.csv"
reduce = np.mean
STEPS = [lambda x: x + 26, lambda x: lambda y: x - 27]

@dataclasses.dataclass
class Settings:
    depth: int = 28
    dose: float = 0.5
    tags: list = dataclasses.field(default_factory=list)
class Options(pydantic.BaseModel):
    top: int = 29
class Side(enum.Enum):
    LEFT = 30
class Point(typing.NamedTuple):
    x: int = 31
class Base:
    def inherited(self): return 32
class Scorer(Base):
    factor = 33
    def __init__(self, bias): self.bias = bias
    def __call__(self): return 34
    @property
    def size(self): return 35
    @staticmethod
    def fixed(): return 36
SETTINGS, SCORER = Settings(dose=0.75), Scorer(37)

def deepest(n):
    return deepest(n - 1) if n else 38  # a comment
def helper(x, power=39, *, key=lambda x: x * 40):
    'A docstring.'
    return [deepest(x) for _ in SET], median([x])
@functools.cache
def cached(): return 41
@timed
def decorated(): return 42
@functools.singledispatch
def dispatched(x): return 0
@dispatched.register
def _(x: int): return 43
def adder(amount):
    def add(x): return x + amount
    return add
first, second = adder(44), adder(45)
bound = functools.partial(helper, power=46)
vectorised = np.vectorize(lambda x: x + 47)

@caseback.claim(
    "It holds", evidence="causal", unit="words", at_least=THRESHOLD
)
def holds(model):
    from latecomer import shifted
    import neighbour as again
    read = SECRET, NESTED, ARRAY, FRAME, LABELLED, PATTERN, GENERATOR, DIE, TABLE, STEPS, SETTINGS, SCORER
    made = Options(), Side.LEFT, Point(), first(1), second(1), bound(1), cached(), decorated(), vectorised(1)
    files = Path("words.txt").read_text(), (Path(__file__).parent / "data" / "more.txt").read_text()
    values = reduce([neighbour.widened(1), shifted(1), again.narrowed(1), dispatched(1)]) + 48
    return caseback.Evidence(values)
""",
}
CHANGES = [
    ("+ 48", "+ 0", "The code differs: “holds” changed."),
    ('THRESHOLD = "hunter2", 1, 1.5', 'THRESHOLD = "hunter2", 1, 1', "was at least 1.5, and is at least 1."),
    ("at_least=THRESHOLD", "at_least=THRESHOLD, smaller=True", "smaller was False, and is True"),
    ("at_least=THRESHOLD", "at_least=THRESHOLD, statistic='gain'", "registered as the mean value"),
    ('"causal"', '"descriptive"', "registered as causal"),
    ("hunter2", "hunter3", "“SECRET” changed"),
    ('"y"', '"z"', "“SET”"),
    ("3.5", "3.6", "“NESTED”"),
    ("arange(21)", "arange(21.0)", "“ARRAY”"),
    ('"cat"', '"cow"', "“FRAME”"),
    ('"dog"', '"cow"', "“LABELLED”"),
    ('"a+"', '"a+", re.I', "“PATTERN”"),
    ("(24)", "(0)", "“GENERATOR”"),
    ("(25)", "(0)", "“DIE”"),
    ("np.mean", "np.max", "“reduce”"),
    ("from statistics", "from numpy", "“median”"),
    ("+ 26", "+ 0", "“<lambda>”"),
    ("- 27", "- 0", "“<lambda> (2)”"),
    ("= 28", "= 0", "“Settings.depth”"),
    ("0.75", "0.8", "“SETTINGS”"),
    ("= 29", "= 0", "“Options.top”"),
    ("= 30", "= 0", "“Side.LEFT”"),
    ("= 31", "= 0", "“Point."),
    ("return 32", "return 0", "“Base.inherited”"),
    ("= 33", "= 0", "“Scorer.factor”"),
    ("return 34", "return 0", "“Scorer.__call__”"),
    ("return 35", "return 0", "“Scorer.size”"),
    ("return 36", "return 0", "“Scorer.fixed”"),
    ("(37)", "(0)", "“SCORER”"),
    ("else 38", "else 0", "“deepest”"),
    ("=39", "=0", "“helper”"),
    ("* 40", "* 0", "“<lambda>"),
    ("return 41", "return 0", "“cached”"),
    ("return 42", "return 0", "“decorated”"),
    ("return 43", "return 0", "“_”"),
    ("first, second =", "second, first =", "“amount”"),
    ("=46", "=0", "“bound”"),
    ("+ 47", "+ 0", "“<lambda>"),
    ("= 3,", "= 0,", "“neighbour.WIDTH”"),
    ("x * WIDTH", "x + WIDTH", "“neighbour.widened”"),
    ("x / 4", "x / 5", "“neighbour.narrowed”"),
    ("+ 0.25", "+ 0", "“neighbour.timed.wrapper”"),
    ("+ 11", "+ 0", "“latecomer.shifted”"),
    ("one two", "one", "“the file words.txt”"),
    ("three", "four", "“the file more.txt”"),
    ("a,b", "a,c", "“TABLE”"),
]
HARMLESS = [
    ("# a comment", "# another\n\n"),
    ("A docstring.", "Other words."),
    ("deepest(n - 1) if", "deepest(\n        n-1\n    ) if"),
    ('"hunter2", 1,', '"hunter2", 2,'),
    ('3, "neighbour"', '3, "other"'),
    ("return 12", "return 13"),
]


def write(folder, files, old="", new=""):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace(old, new) if old else text, encoding="utf-8")


def loaded(patch, folder, files, *edit):
    """The script's names, from a new folder, as a new process would have them."""
    write(folder, files, *edit)
    patch.chdir(folder)
    patch.syspath_prepend(folder)
    for module in ("neighbour", "latecomer"):
        sys.modules.pop(module, None)
    names = {"__name__": "__main__", "__file__": str(folder / "script.py")}
    exec(compile((folder / "script.py").read_bytes(), names["__file__"], "exec"), names)
    return names


def change(study, registration):
    plan = catalogue.make_plan(study, plan=PlanFile(registration=read_registration(Path(registration))))
    return plan.studies[study.name].claims[study.name].change


@pytest.fixture(scope="module")
def registration(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registered")
    with pytest.MonkeyPatch.context() as patch:
        caseback.register(loaded(patch, folder, PROJECT)["holds"], folder / "holds.json")
    return folder / "holds.json"


@pytest.fixture
def script(monkeypatch, tmp_path):
    header = "import functools, os, threading, caseback, neighbour\n"
    return lambda text: loaded(monkeypatch, tmp_path, PROJECT | {"script.py": header + text})


@pytest.mark.parametrize(("old", "new", "said"), CHANGES)
def test_a_change_is_named(monkeypatch, tmp_path, registration, old, new, said):
    assert said in change(loaded(monkeypatch, tmp_path, PROJECT, old, new)["holds"], registration)


@pytest.mark.parametrize(("old", "new"), HARMLESS)
def test_what_cannot_change_the_result_does_not_count(monkeypatch, tmp_path, registration, old, new):
    assert old in "".join(PROJECT.values())
    assert change(loaded(monkeypatch, tmp_path, PROJECT, old, new)["holds"], registration) is None


def test_a_registration_holds_no_value_and_no_path(registration):
    text, code = (
        registration.read_text(encoding="utf-8"),
        read_registration(registration).fixed.studies["holds"].code,
    )
    assert (
        "hunter2" not in text
        and str(registration.parent) not in text
        and "at_least" not in code.sources["holds"]
    )
    assert code.uncovered == []


def test_another_process_that_imports_the_script_from_elsewhere_agrees(tmp_path, registration):
    write(tmp_path / "moved", PROJECT)
    again = f"import caseback, script; caseback.register(script.holds, {str(registration)!r})"
    path = os.pathsep.join([str(tmp_path / "moved"), *sys.path])
    subprocess.run(
        [sys.executable, "-c", again], cwd=tmp_path, env=os.environ | {"PYTHONPATH": path}, check=True
    )


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("eval('1')", "uses eval"),
        ("globals()['X']", "uses globals"),
        ("os.environ['K']", "uses environ"),
        ("getattr(neighbour, model)", "“neighbour” holds a module"),
        ("LOCKS", "“LOCKS” holds an object of type lock"),
        ("made()", "The source of “<lambda>” is not at hand"),
        ("open(model)", "seems to load a file"),
        ("open(f'{model}.txt')", "names “.txt”"),
    ],
)
def test_what_cannot_be_covered_is_said(script, body, said):
    names = script(f"LOCKS, made = [threading.Lock()], eval('lambda: 1')\ndef f(model): return {body}")
    assert said in " ".join(covering(names["f"]).uncovered)


def test_a_file_that_was_edited_after_loading_is_not_taken_on_trust(script):
    text = "def a(): return 1\ndef b(k=2): return k\ndef c(): return 3\ndef f(model): return a(), b(), c()\n"
    names = script(text)
    Path("script.py").write_text("\n\n" + text.replace("1", "7").replace("2", "8"))
    code = covering(names["f"])
    assert list(code.sources) == ["f", "c"] and code.sources["c"] == "def c(): return 3\n"
    assert len(code.uncovered) == 2 and {"a", "b"} <= code.data.keys()


def test_cells_that_are_run_again_under_other_names_are_the_same_code(monkeypatch):
    def notebook(*cells):
        names = {"__name__": "__main__"}
        for cell in cells:
            file = f"<cell {len(linecache.cache)}>"
            monkeypatch.setitem(linecache.cache, file, (len(cell), None, cell.splitlines(True), file))
            exec(compile(cell, file, "exec"), names)
        return covering(names["f"])

    helper, function = "class A:\n    def g(self): return 1\n", "def f(model): return A().g()\n"
    first = notebook(helper, function)
    assert first == notebook(helper.replace("1", "2"), function, helper) and list(first.sources) == [
        "f",
        "A.g",
    ]
    assert first != notebook(helper, function, helper.replace("1", "2"))


def test_tensors_and_models_count_by_their_weights():
    network, vector = tiny.network("gpt2"), torch.ones(3, dtype=torch.bfloat16, requires_grad=True)
    other = caseback.load(network, tokenizer=tiny.tokenizer())

    @torch.no_grad()
    def f(model):
        return other.score("It is", "June"), network, vector

    before = covering(f)
    f(None)
    assert covering(f) == before and not before.uncovered
    network.lm_head.weight.data[0, 0] += 1
    vector.data[0] = 2
    assert len(covering(f).data.items() - before.data.items()) >= 3


def test_a_function_may_fill_its_own_cache_but_nobody_else_may(script):
    names = script("""
CACHE, CALLS, SCALE = {}, 0, 2
@functools.cache
def scale(): return SCALE
@caseback.claim("It holds", at_least=0)
def holds(model):
    global CALLS
    CALLS += 1
    CACHE["values"] = CACHE.get("values", [1, 2, 3])
    return caseback.Evidence([value * scale() for value in CACHE["values"]])
""")
    study = names["holds"]
    gaps = caseback.register(study, "holds.json").fixed.studies["holds"].code.uncovered
    assert len(gaps) == 2 and "“CACHE” is changed by the code itself" in gaps[1]
    names["SCALE"] = 100
    names["scale"]()
    names["SCALE"] = 2
    study(None)
    done = caseback.run(tiny.model("gpt2"), study, out="run", registration="holds.json", progress=False)
    assert (done.finding("holds").registered, done.finding("holds").estimate, names["CALLS"]) == (True, 4, 2)
    assert change(study, "holds.json") is None
    names["CACHE"]["values"] = [9, 9, 9]
    assert "“CACHE”" in change(study, "holds.json")

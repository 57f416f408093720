import shutil

import pages
import pytest
from families import VERY_SMALL
from typer.testing import CliRunner

import caseback
from caseback.cli.main import app

MARKED_UP = {
    "template": "{}",
    "columns": ["fill", "answer"],
    "items": [[text, f" {text}"] for text in pages.MARKUP],
}
PLAN = {
    "lens": {"kinds": {"markup": MARKED_UP}},
    "steering": {"settings": {"draws": 19, "band_draws": 3, "prompts": 4, "sample_tokens": 3}},
    # The model is untrained. With one partner for each subject and an open gate, a claim is judged anyway.
    "facts": VERY_SMALL["facts"],
    "claims": {
        "faces.{}": {"gates": {"plain": {"at_least": 0}}},
        "facts.first_block": {"gates": {"subjects": {"at_least": 2}}, "statement": pages.MODEL_NAME},
    },
}


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    """Every installed study, with markup in the model's name, in prompts and in a claim. Do not change it."""
    return pages.small_run(tmp_path_factory.mktemp("whole"), plan=PLAN)


@pytest.fixture(scope="session")
def pair(tmp_path_factory):
    """Two short runs of one plan, on models of different depths. Do not change them."""
    return [
        pages.small_run(tmp_path_factory.mktemp("short"), "lens", name, num_hidden_layers=blocks)
        for name, blocks in (("lab/shallow", 2), (pages.MODEL_NAME, 5))
    ]


@pytest.fixture
def spare(pair, tmp_path):
    """A short run that a test may change."""
    return caseback.open(shutil.copytree(pair[0].folder.path, tmp_path / "spare"))


@pytest.fixture(scope="module")
def browser():
    with pages.chromium() as launched:
        yield launched


@pytest.fixture
def command():
    return lambda *arguments: CliRunner().invoke(app, [str(argument) for argument in arguments])

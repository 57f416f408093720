import shutil

import pytest
import tiny
from small_runs import small_run


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    return tiny.save(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def finished(tmp_path_factory, model_folder):
    """Shared, so tests that change a run take `copy`."""
    return small_run(model_folder, out=tmp_path_factory.mktemp("run"))


@pytest.fixture
def copy(tmp_path, finished):
    return shutil.copytree(finished.folder.path, tmp_path / "run")

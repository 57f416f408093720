import pytest

import caseback
from caseback.engine import tuning


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    """No kernel is timed unless a test asks. Timings beside other tests must not become the user's choice."""
    with pytest.MonkeyPatch.context() as patched:
        patched.setenv("CASEBACK_CACHE", str(tmp_path_factory.mktemp("cache")))
        patched.setattr(tuning, "FEWEST_WEIGHTS", float("inf"))
        yield


@pytest.fixture(scope="session")
def gpt2():
    return caseback.load("openai-community/gpt2")


@pytest.fixture(scope="session")
def smollm2():
    return caseback.load("HuggingFaceTB/SmolLM2-135M")


@pytest.fixture(scope="session")
def smollm2_360m():
    """For tests marked `slow`."""
    return caseback.load("HuggingFaceTB/SmolLM2-360M-Instruct")

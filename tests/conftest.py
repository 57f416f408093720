import pytest

import caseback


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

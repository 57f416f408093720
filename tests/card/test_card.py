import subprocess
import sys
from pathlib import Path

import pytest
import torch

MAIN = "can_fail or a_method_gives or a_run_with_a_twin"


@pytest.mark.skipif(torch.accelerator.is_available(), reason="There is a real card")
@pytest.mark.parametrize(
    "chosen", [MAIN, pytest.param(f"not ({MAIN})", marks=pytest.mark.slow)], ids=["main", "rest"]
)
def test_the_methods_and_a_run_on_a_pretend_card(chosen):
    command = [sys.executable, "-m", "pytest", "-q", "-k", chosen, Path(__file__).with_name("on_card.py")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:]

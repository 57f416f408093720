import subprocess
import sys
from pathlib import Path

import pytest
import torch


@pytest.mark.skipif(torch.accelerator.is_available(), reason="There is a real card")
def test_the_methods_and_a_run_on_a_pretend_card():
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("on_card.py")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-8000:]

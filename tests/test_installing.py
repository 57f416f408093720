"""A wheel and a git install each do the main job from another folder, with only the declared dependencies."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import tiny

ROOT = Path(__file__).parent.parent


@pytest.mark.slow
def test_a_wheel_and_a_git_install_each_run_the_main_job(tmp_path):
    def call(*command):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    model, programs = tiny.save(tmp_path / "model"), tmp_path / "venv" / "bin"
    call(sys.executable, "-m", "build", "--wheel", "--outdir", "dist", ROOT)
    call(sys.executable, "-m", "venv", "venv")
    for out, source in (("wheel", *(tmp_path / "dist").glob("*.whl")), ("git", f"git+{ROOT.as_uri()}")):
        call(programs / "pip", "install", "--no-compile", "--constraint", ROOT / "constraints.txt", source)
        assert "lens.sudden" in call(programs / "caseback", "run", model, "--quick", "--table", "--out", out)
        assert call(programs / "caseback", "verify", out).endswith("Verified.\n")
        call(programs / "pip", "uninstall", "--yes", "caseback")

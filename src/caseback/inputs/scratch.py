"""A temporary folder for a user's text, which goes however the process ends."""

import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

_SWEEP = """
import shutil, signal, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)  # A batch scheduler sends it to every process of a job.
sys.stdin.read()
shutil.rmtree(sys.argv[1], ignore_errors=True)
"""


@contextmanager
def private_folder() -> Iterator[Path]:
    """A new folder that only this user can read."""
    with TemporaryDirectory() as folder, _swept_after_a_kill(folder), _removed_on_sigterm(folder):
        yield Path(folder)


@contextmanager
def _swept_after_a_kill(folder: str) -> Iterator[None]:
    """A killed process runs no more code, but its pipes close. A small process waits for that."""
    command = [sys.executable, "-I", "-S", "-c", _SWEEP, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as sweeper:
        try:
            yield
        finally:
            sweeper.kill()


@contextmanager
def _removed_on_sigterm(folder: str) -> Iterator[None]:
    """So that the folder is gone by the time that the process is. A caller's handler is left in place."""

    def end(*_: object) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, end)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

"""Tying a worker process's life to its run's. This imports little, so that it holds from the start."""

import os
import signal
import threading
from multiprocessing.connection import Connection

from tqdm import tqdm


def hold(lifeline: Connection) -> None:
    """End this process when the other end of `lifeline` closes, as it does even if the run is killed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the run to answer.
    tqdm.set_lock(threading.RLock())  # Its usual lock would be reported as leaked.

    def end_with_it() -> None:
        try:
            lifeline.poll(None)
        finally:
            os._exit(0)

    threading.Thread(target=end_with_it, daemon=True).start()

"""The memory of an explanation in Qwen3-1.7B's shape: `python -m benchmarks explain_memory`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import caseback
from benchmarks.explain import AGAINST, ANSWER, PROMPT
from benchmarks.scale import save_shape
from benchmarks.timing import fresh_process, peak_megabytes


def measure(folder):
    model = caseback.load(folder, untrained=True, dtype="float32", device="cpu")
    print(f"1.7B shape in float32, once loaded: {peak_megabytes() / 1e3:.2f} GB", flush=True)
    caseback.explain(model, PROMPT, ANSWER, AGAINST)
    print(f"  with the shares: {peak_megabytes() / 1e3:.2f} GB", flush=True)
    # More nodes, draws and windows take longer, and are run in batches of the same size.
    settings = {"nodes": 5, "draws": 5, "windows": 4}
    plan = {"question": {"prompt": PROMPT, "answer": ANSWER, "against": AGAINST}, "settings": settings}
    run = caseback.run(model, "explain", Path(folder) / "run", plan={"explain": plan}, progress=False)
    print(f"  with a run and its page: {peak_megabytes() / 1e3:.2f} GB; failed: {run.failed or 'none'}")


def main():
    with TemporaryDirectory() as folder, fresh_process() as pool:
        save_shape("1.7B", folder)
        pool.submit(measure, folder).result()

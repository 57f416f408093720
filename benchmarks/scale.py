"""Untrained models in the shapes of Qwen3-1.7B and Qwen3-8B: `python -m benchmarks scale`.

The tokenizer is SmolLM2's, so most of the vocabulary is unembedded but never seen.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from transformers import AutoTokenizer, Qwen3Config

import caseback
from benchmarks.sweeps import capital_pairs
from benchmarks.timing import best_product_rate, fresh_process, peak_megabytes, seconds

COMMON = {"vocab_size": 151_936, "num_key_value_heads": 8, "head_dim": 128}
SIZES = (
    "num_hidden_layers",
    "hidden_size",
    "intermediate_size",
    "num_attention_heads",
    "tie_word_embeddings",
)
# Each shape's sizes, its studies (None for all), its dtype, and the most memory that it may take, in GB.
SHAPES = {
    "1.7B": ((28, 2048, 6144, 16, True), None, "float32", 12),
    "8B": ((36, 4096, 12288, 32, False), "faces", "bfloat16", 21),
}


def save_shape(name, folder):
    Qwen3Config(**COMMON, **dict(zip(SIZES, SHAPES[name][0], strict=True))).save_pretrained(folder)
    AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M").save_pretrained(folder)


def quick_run(name, folder, out):
    _, studies, dtype, most = SHAPES[name]
    elapsed, run = seconds(
        lambda: caseback.run(folder, studies, out, quick=True, untrained=True, dtype=dtype)
    )
    peak = peak_megabytes() / 1e3
    print(
        f"{name} shape, {len(run.manifest.plan.studies)} studies in {dtype}: {elapsed / 60:.1f} min, "
        f"{peak:.1f} GB; target at most {most} GB {'met' if peak <= most else 'MISSED'}; "
        f"failed: {run.failed or 'none'}; {run.manifest.tuning}"
    )
    for finding in run.findings:
        if finding.study == "faces" or finding.verdict == "supported":
            print(f"  {finding.id}: {finding.verdict} at {finding.estimate} {finding.interval}", flush=True)


def sweep(folder):
    """Untrained models fail the gates, so the quick run patches nothing."""
    model, tokens = caseback.load(folder, untrained=True, dtype="float32"), []
    with model.engine.reporting(tokens.append):
        elapsed, patched = seconds(lambda: caseback.patch(model, capital_pairs()))
    rate, best = 2 * model.network.block_weights * sum(tokens) / elapsed, best_product_rate()
    print(
        f"  {patched.logit_diff.size:,} state patches: {elapsed:.1f} s, {peak_megabytes() / 1e3:.1f} GB; "
        f"{rate / 1e9:.0f} useful GFLOP/s, {rate / best:.0%} of {best / 1e9:.0f}"
    )


def main(names=tuple(SHAPES)):
    for name in names:
        with TemporaryDirectory() as scratch:
            save_shape(name, folder := Path(scratch) / f"qwen3-{name}-shape")
            with fresh_process() as pool:
                pool.submit(quick_run, name, folder, Path(scratch) / "run").result()
            if name == "1.7B":
                with fresh_process() as pool:
                    pool.submit(sweep, folder).result()

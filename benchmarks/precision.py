"""How far bfloat16 moves the findings. It is not among the defaults: `python -m benchmarks precision`."""

from tempfile import TemporaryDirectory

import caseback

MODEL = "HuggingFaceTB/SmolLM2-135M"
# The cheaper ones, since a CPU with no bfloat16 instructions is several times slower in it.
STUDIES = ("lens", "manifolds", "concepts", "steering", "faces")


def findings(dtype, studies):
    with TemporaryDirectory() as out:
        return caseback.run(MODEL, studies, out, quick=True, dtype=dtype).findings


def report(exact, rounded):
    pairs = list(zip(exact, rounded, strict=True))
    for a, b in pairs:
        if a.verdict != "untestable" or b.verdict != "untestable":
            print(f"{a.id}: {a.verdict} at {a.estimate} in float32, {b.verdict} at {b.estimate} in bfloat16")
    print(f"{sum(a.verdict != b.verdict for a, b in pairs)} of {len(pairs)} verdicts change")


def main(studies=STUDIES):
    report(findings("float32", studies), findings("bfloat16", studies))

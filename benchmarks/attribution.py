"""The memory of edge attribution: `python -m benchmarks attribution`.

It must not grow with the number of pairs, and must fit an untrained model in Qwen3-1.7B's shape in 16 GB.
"""

from itertools import islice, permutations
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.timing import fresh_process, peak_megabytes, seconds

NAMES = ["Anna", "Peter", "Simon", "David", "Laura", "Emma", "Sarah", "Mark", "James", "Tom", "Alice", "Kate"]
SENTENCE = "When {} and {} left the station, {} handed the keys to"
MOST_GIGABYTES, MOST_GROWTH = 16, 1.05


def indirect_objects(count):
    """Each is a source, a target in which the repeated name is a third, and the two answers."""
    triples = np.random.default_rng(0).permutation(list(permutations(NAMES, 3))).tolist()
    return [
        (SENTENCE.format(to, by, by), SENTENCE.format(to, by, other), f" {to}", f" {by}")
        for to, by, other in islice(triples, count)
    ]


def attributed(name, count, steps, **options):
    """Prints the time and the memory, and returns the peak in GB."""
    import caseback

    model = caseback.load(name, dtype="float32", device="cpu", **options)
    before = peak_megabytes() / 1e3
    elapsed, found = seconds(lambda: caseback.attribute(model, indirect_objects(count), steps=steps))
    peak = peak_megabytes() / 1e3
    print(
        f"  {count:,} pairs, {found.size:,} edges, steps={steps}: {elapsed:.0f} s with the self-checks; "
        f"{peak:.2f} GB, from {before:.2f} GB once loaded",
        flush=True,
    )
    return peak


def measured(*arguments, **options):
    with fresh_process() as pool:
        return pool.submit(attributed, *arguments, **options).result()


def by_pairs(name="openai-community/gpt2", counts=(128, 1024)):
    few, many = (measured(name, count, 1) for count in counts)
    print(
        f"{name}: {many / few:.2f}× the memory; at most {MOST_GROWTH}× {_outcome(many / few <= MOST_GROWTH)}"
    )


def large(shape="1.7B", count=32):
    from benchmarks.scale import save_shape

    with TemporaryDirectory() as folder:
        save_shape(shape, folder)
        peak = measured(folder, count, 5, untrained=True)
    print(f"{shape} shape: {peak:.1f} GB; at most {MOST_GIGABYTES} GB {_outcome(peak <= MOST_GIGABYTES)}")


def _outcome(is_met):
    return "met" if is_met else "MISSED"


def main():
    by_pairs()
    large()

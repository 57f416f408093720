"""`python -m calibration [PART]...` measures the named parts, or all of them. It fails if a rate misses."""

import argparse
import sys
from importlib import import_module

from calibration.rates import MANY

PARTS = ["known", "thresholds", "budgets", "bounds", "nulls", "coverage", "power", "untrained"]
PARTS += ["hypotheses", "shapes"]

parser = argparse.ArgumentParser(prog="python -m calibration", description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--only", default="", metavar="TEXT", help="only the cases whose names hold this text")
parser.add_argument("--runs", type=int, default=MANY, metavar="N", help="the most runs of any one case")
arguments = parser.parse_args()
if unknown := [part for part in arguments.parts if part not in PARTS]:
    parser.error(f"there is no part {unknown[0]!r}; choose from {', '.join(PARTS)}")
if arguments.seed < 0:
    parser.error("the seed must be 0 or more")
if arguments.runs < 1:
    parser.error("there must be at least 1 run")

rows = []
for name in arguments.parts or PARTS:
    part = import_module(f"calibration.{name}")
    print(f"\n{name}, seed {arguments.seed}. {part.__doc__.splitlines()[0]}")
    for row in part.measure(arguments.seed, arguments.only, arguments.runs):
        print(f"  {row}", flush=True)
        rows.append(row)
if not rows:
    parser.error(f"no case has {arguments.only!r} in its name")
if missed := [row.name for row in rows if row.missed]:
    sys.exit(f"Missed: {'; '.join(missed)}.")

"""`python -m replication RUN...` writes docs/results.md and its figures. The first run's model leads."""

import argparse
from pathlib import Path

from caseback import CasebackError
from replication.page import write

parser = argparse.ArgumentParser(prog="python -m replication", description=__doc__)
parser.add_argument("runs", nargs="+", type=Path, metavar="RUN", help="a model may have a run for each suite")
parser.add_argument("--docs", type=Path, default=Path(__file__).parents[1] / "docs", metavar="FOLDER")
arguments = parser.parse_args()
try:
    print(write(arguments.runs, arguments.docs))
except CasebackError as error:
    parser.error(str(error))

"""What so many wordings could show at best."""

from caseback.clocks import units
from caseback.clocks.schema import cycles_of
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.use.kinds import JUDGED


def best_case(setup: Setup) -> dict[str, dict[str, Estimate]]:
    """Every wording that the settings allow is answered, and the answer follows every edit."""
    best: dict[str, dict[str, Estimate]] = {}
    for name, cycle in cycles_of(setup).items():
        followed = units.agreeing(units.share, min(cycle.wordings, setup.settings["wordings"]))
        best |= {f"use.{test}.{name}": {"followed": followed} for test in JUDGED}
    return best

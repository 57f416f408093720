"""What a dry run says of the budget."""

from caseback.clocks import units
from caseback.clocks.schema import cycles_of
from caseback.clocks.screening import Screening
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup


def best_case(setup: Setup) -> dict[str, dict[str, Estimate]]:
    """By claim and criterion, the estimate if every wording that is asked were answered, and agreed."""
    settings = setup.settings_as(Screening)
    best: dict[str, dict[str, Estimate]] = {}
    for name, cycle in cycles_of(setup).items():
        asked = min(settings.wordings, cycle.wordings)
        further = min(asked, max(settings.further, settings.scouts))
        half = units.agreeing(units.mean, asked, 0.5)
        best |= {
            f"turns.land.{name}": {"landed": units.agreeing(units.share, asked)},
            f"turns.step.{name}": {"ratio": units.agreeing(units.mean, asked)},
            f"turns.mixture.{name}": {"start": half, "result": half, "lead": half},
            f"turns.compose.{name}": {"landed": units.agreeing(units.share, further)},
            f"turns.sum.{name}": {"answered": units.agreeing(units.share, further)},
        }
    return best

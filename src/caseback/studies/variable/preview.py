"""What a user's settings must look like. The dry run shows the pairs under `trace`."""

from caseback.claims.plan import StudyPlan
from caseback.errors import CasebackError
from caseback.store.setup import Setup
from caseback.studies.variable.design import Settings


def check(plan: StudyPlan) -> None:
    """Refuses a rank below 1, and a range of depths that is not within the stack."""
    settings = Setup(plan).settings_as(Settings)
    if min(settings.ranks) < 1:
        raise CasebackError("variable.settings.ranks: A rank counts directions. Give numbers from 1 up.")
    if not settings.earliest <= settings.latest <= 1:
        raise CasebackError(
            "variable.settings: `earliest` and `latest` are shares of the stack. Give at most 1, in order."
        )

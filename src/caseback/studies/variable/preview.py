"""What a user's settings must look like. The dry run shows the pairs under `trace`."""

from caseback.claims.plan import StudyPlan
from caseback.errors import CasebackError
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.variable.design import Settings
from caseback.tasks.context import perfect
from caseback.tasks.schema import task_names


def check(plan: StudyPlan) -> None:
    """Refuses a rank below 1, and a range of depths that is not within the stack."""
    settings = Setup(plan).settings_as(Settings)
    if min(settings.ranks) < 1:
        raise CasebackError("variable.settings.ranks: A rank counts directions. Give numbers from 1 up.")
    if not settings.earliest <= settings.latest <= 1:
        raise CasebackError(
            "variable.settings: `earliest` and `latest` are shares of the stack. Give at most 1, in order."
        )


def best_case(setup: Setup) -> dict[str, dict[str, Estimate]]:
    """With an answer that follows every swap."""
    return {
        f"variable.found.{name}": {"followed": perfect(setup, name, is_share=True)}
        for name in task_names(setup)
    }

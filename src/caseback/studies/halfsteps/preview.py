"""What a user's half steps must look like."""

from caseback.claims.plan import StudyPlan
from caseback.store.setup import Setup
from caseback.studies.halfsteps import design


def check(plan: StudyPlan) -> None:
    """Refuse a set of wordings that is malformed."""
    design.sets(Setup(plan))

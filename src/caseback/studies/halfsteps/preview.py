"""What a user's half steps must look like."""

from caseback.claims.plan import StudyPlan
from caseback.studies.halfsteps import design
from caseback.studies.study import Setup


def check(plan: StudyPlan) -> None:
    design.sets(Setup(plan))

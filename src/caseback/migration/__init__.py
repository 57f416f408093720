"""All that is known of formats 1 and 2. Stored JSON is brought up to date here, as it is read."""

from caseback.migration.plans import upgraded_plan as plan
from caseback.migration.runs import RULES, NotAsSaved, bounds_that_judged, findings, frozen_plan, manifest

__all__ = ["RULES", "NotAsSaved", "bounds_that_judged", "findings", "frozen_plan", "manifest", "plan"]

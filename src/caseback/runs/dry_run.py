"""A dry run: what a plan would do, from a model's config and tokenizer alone."""

import os
from typing import TYPE_CHECKING, Any

from caseback.inputs.plans import PlanSource
from caseback.planning.catalogue import Asked
from caseback.runs.request import checked_workers, requested

if TYPE_CHECKING:
    from caseback.runs.estimate import DryRun


def dry_run(
    model: str | os.PathLike,
    studies: Asked = None,
    *,
    quick: bool = False,
    seed: int = 0,
    plan: PlanSource | None = None,
    text: str | os.PathLike | None = None,
    workers: int | None = 1,
    **options: Any,
) -> "DryRun":
    """What `caseback.run` would do with the same arguments. No weights are loaded, and nothing is written."""
    with requested(studies, plan, quick, seed, {"text": text, **options}) as request:
        from caseback.runs.estimate import estimate  # A mistake is refused before torch is imported.

        return estimate(request, model, checked_workers(workers, None), **request.loading)

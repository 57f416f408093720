"""A dry run: what a plan would do, from a model's config and tokenizer alone."""

import os
from typing import TYPE_CHECKING, Any

from caseback.planning.catalogue import Asked
from caseback.runs.request import requested

if TYPE_CHECKING:
    from caseback.runs.estimate import DryRun


def dry_run(model: str | os.PathLike, studies: Asked = None, **options: Any) -> "DryRun":
    """What `caseback.run` would do with the same arguments. No weights are loaded, and nothing is written."""
    with requested(studies, None, **options) as request:
        from caseback.runs.estimate import estimate  # A mistake is refused before torch is imported.

        return estimate(request, model)

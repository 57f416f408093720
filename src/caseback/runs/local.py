"""Capturing in this process."""

import gc
import warnings
from collections.abc import Callable
from functools import cache, partial

from caseback.errors import FallbackWarning
from caseback.model.model import Model
from caseback.runs.capturing import Attempt, NotCaptured, Profile
from caseback.runs.job import Job
from caseback.runs.shards import Saving


class Local:
    """Makes a run's captures with a model in this process, and then with its twin."""

    def __init__(self, model: Model, seed: int) -> None:
        self.profile = Profile.of(model, seed)
        self._model, self._make_twin = model, model.twin_maker(seed)

    def capture(self, job: Job) -> None:
        """Make every capture that `job` lacks, and keep each as it comes."""
        for name, study in job.lacking(twins=False).items():
            job.keep(name, study, _attempt(job, name, study, lambda: self._model))
        del self._model  # A large model and its twin do not fit together.
        gc.collect()
        get_twin = cache(self._make_twin)
        for name, study in job.lacking(twins=True).items():
            # The twin's own warnings would read as if they were about the model.
            with warnings.catch_warnings(action="ignore", category=FallbackWarning):
                attempt = _attempt(job, name, study, get_twin)
            job.keep(name, study, attempt)
            job.warn_of(attempt.fallbacks)


def _attempt(job: Job, name: str, study: str, get_model: Callable[[], Model]) -> Attempt:
    with job.meter.capturing(name):
        if isinstance(order := job.order(name, study), NotCaptured):
            return Attempt(order)
        parts = Saving(job.parts_of(name), partial(job.keep_parts, name))
        try:
            return order.capture(get_model, job.text, parts, job.meter.advance)
        except KeyboardInterrupt:
            parts.flush()
            raise

"""Capturing in this process."""

import gc
import warnings
from collections.abc import Callable
from functools import cache

from caseback.errors import FallbackWarning
from caseback.model.model import Model
from caseback.runs.job import Job
from caseback.runs.shards import Attempt, Profile, Shard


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
        work = job.shard(name, study)
        return (
            work.capture(get_model, job.text, job.meter.advance) if isinstance(work, Shard) else Attempt(work)
        )

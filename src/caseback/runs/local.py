"""Capturing in this process."""

import gc
from collections.abc import Callable
from functools import cache

from caseback.model.model import Model
from caseback.runs.job import Job
from caseback.runs.shards import Profile, Shard


class Local:
    """Makes a run's captures with a model in this process, and then with its twin."""

    def __init__(self, model: Model, seed: int) -> None:
        self.profile = Profile.of(model, seed)
        self._model, self._make_twin = model, model.twin_maker(seed)

    def capture(self, job: Job) -> None:
        """Make every capture that `job` lacks, and keep each as it comes."""
        _capture(job, job.lacking(twins=False), lambda: self._model)
        del self._model  # A large model and its twin do not fit together.
        gc.collect()
        _capture(job, job.lacking(twins=True), cache(self._make_twin))


def _capture(job: Job, lacking: dict[str, str], get_model: Callable[[], Model]) -> None:
    for name, study in lacking.items():
        with job.meter.capturing(name):
            work = job.shard(name, study)
            result = work.capture(get_model, job.text, job.meter.advance) if isinstance(work, Shard) else work
        job.keep(name, study, result)

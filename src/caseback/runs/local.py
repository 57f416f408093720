"""Capturing in this process."""

import gc
import warnings
from collections.abc import Callable
from functools import cached_property, partial

from caseback.errors import FallbackWarning
from caseback.model.model import Model
from caseback.runs.capturing import Attempt, NotCaptured, Profile
from caseback.runs.job import Job
from caseback.runs.progress import log
from caseback.runs.room import fits_beside_its_twin
from caseback.runs.shards import Saving


class Local:
    """Makes a run's captures with a model in this process, and with its twin."""

    def __init__(self, model: Model, seed: int) -> None:
        self.profile = Profile.of(model, seed)
        self._model, self._make_twin = model, model.twin_maker(seed)

    def capture(self, job: Job) -> None:
        """Make every capture that `job` lacks, and keep each as it comes."""
        own, twins = job.lacking(twins=False), job.lacking(twins=True)
        together = fits_beside_its_twin(self._model)
        for name, study in own.items():
            job.keep(name, study, _attempt(job, name, study, lambda: self._model))
            job.refresh_page()
            # A study can go on the page only when it has its twin's capture too.
            if together and (twin := f"{study}.twin") in twins:
                self._capture_twin(job, twin, twins.pop(twin))
        del self._model
        gc.collect()
        for name, study in twins.items():
            self._capture_twin(job, name, study)

    @cached_property
    def _twin(self) -> Model:
        log.info("Building the untrained twin.")
        return self._make_twin()

    def _capture_twin(self, job: Job, name: str, study: str) -> None:
        # The twin's own warnings would read as if they were about the model.
        with warnings.catch_warnings(action="ignore", category=FallbackWarning):
            attempt = _attempt(job, name, study, lambda: self._twin)
        job.keep(name, study, attempt)
        job.warn_of(attempt.fallbacks)
        job.refresh_page()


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

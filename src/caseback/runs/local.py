"""Capturing in this process."""

import gc
import warnings
from collections.abc import Callable
from functools import cached_property

from caseback.errors import CasebackError, FallbackWarning, describe_failure
from caseback.model.identity import weights_checksum
from caseback.model.model import Model
from caseback.runs.capturing import Attempt, NotCaptured, Profile
from caseback.runs.job import Job
from caseback.runs.progress import log
from caseback.runs.room import fits_beside_its_twin
from caseback.runs.shards import Saving


class Local:
    """Makes a run's captures with a model in this process, and with its twin."""

    def __init__(self, model: Model, seed: int, is_held: bool) -> None:
        """A model that `is_held` by the caller stays in memory, and its weights are not the run's alone."""
        self.profile = Profile.of(model, seed, is_held)
        self._model, self._make_twin = model, model.twin_maker(seed, self.profile.twin_place.device)
        self._checksum = weights_checksum(model) if is_held else None

    def capture(self, job: Job) -> None:
        """Make every capture that `job` lacks, and keep each as it comes."""
        own, twins = job.lacking(twins=False), job.lacking(twins=True)
        together = fits_beside_its_twin(self._model)
        for name, study in own.items():
            job.keep(name, study, _attempt(job, name, study, lambda: self._model, self._check_weights))
            job.refresh_page()
            # A study can go on the page only when it has its twin's capture too.
            if together and (twin := f"{study}.twin") in twins:
                self._capture_twin(job, twin, twins.pop(twin))
        del self._model
        gc.collect()
        for name, study in twins.items():
            self._capture_twin(job, name, study)

    def _check_weights(self) -> None:
        """transformers may leave a model's weights mapped from their file, which can be written over."""
        if self._checksum and weights_checksum(self._model) != self._checksum:
            raise CasebackError(
                "The model's weights changed during the run, as they do if the file that they were loaded "
                "from is written over. Load it again, or give the run its folder. Earlier work is kept."
            )

    @cached_property
    def _twin(self) -> Model | Exception:
        """One that cannot be built is tried only once."""
        log.info("Building the untrained twin.")
        try:
            return self._make_twin()
        except Exception as error:
            return CasebackError(describe_failure(error))

    def _get_twin(self) -> Model:
        if isinstance(self._twin, Exception):
            raise self._twin
        return self._twin

    def _capture_twin(self, job: Job, name: str, study: str) -> None:
        # The twin's own warnings would read as if they were about the model.
        with warnings.catch_warnings(action="ignore", category=FallbackWarning):
            attempt = _attempt(job, name, study, self._get_twin, lambda: None)
        job.keep(name, study, attempt)
        job.warn_of(attempt.fallbacks)
        job.refresh_page()


def _attempt(
    job: Job, name: str, study: str, get_model: Callable[[], Model], check: Callable[[], None]
) -> Attempt:
    """Nothing is saved until `check` has passed."""

    def keep_parts(made: dict[str, bytes]) -> None:
        check()
        job.keep_parts(name, made)

    with job.meter.capturing(name):
        if isinstance(order := job.order(name, study), NotCaptured):
            return Attempt(order)
        parts = Saving(job.parts_of(name), keep_parts)
        try:
            attempt = order.capture(get_model, job.text, parts, job.meter.advance, here=True)
        except KeyboardInterrupt:
            parts.flush()
            raise
        check()
        return attempt

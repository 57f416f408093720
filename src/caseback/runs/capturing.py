"""One capture as a piece of work, which this process or a worker can do."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from caseback.claims.plan import Role, StudyPlan
from caseback.engine.reference import Progress
from caseback.errors import FallbackWarning, UnsupportedError, describe_failure
from caseback.runs import shards
from caseback.runs.models import Models, NoTwinError, Survey
from caseback.runs.shards import OutOfTime, Shard, Sharded
from caseback.store import captures
from caseback.store.setup import Setup
from caseback.studies.study import Study


@dataclass(eq=False)
class Capture:
    """A study's capture on the model of one role, as far as it has come."""

    name: str
    role: Role
    study: Study
    plan: StudyPlan
    survey: Survey
    needs: dict[str, bytes] = field(default_factory=dict)  # the captures that it builds on
    parts: dict[str, bytes] = field(default_factory=dict)
    fallbacks: list[str] = field(default_factory=list)
    seconds: float = field(default_factory=lambda: shards.SHARD_SECONDS)

    def work(
        self,
        models: Models,
        text: Path,
        progress: Progress,
        wanted: Sequence[str] = (),
        save: Callable[[Shard], None] | None = None,
    ) -> Shard:
        """Make one shard or, in the run's own process, `save` each but the last.

        An error in a study is a result, so that it costs the others nothing. That of a study which the caller
        wrote is raised, if the caller is in this process.
        """
        beside = self.plan.beside if self.role == "model" else []

        def shard(**ending: Any) -> Shard:
            models.check_unchanged(held)
            return Shard(parts.take(), self.survey.fallbacks_of(held), **ending)

        parts = Sharded(self.parts, wanted, self.seconds, (lambda: save(shard())) if save else None)
        parts.suit(self.survey.records["model"].parameters, self.survey.records["model"].device)
        needs = {name: captures.decode(data) for name, data in self.needs.items()}
        # The run warns of fallbacks, once each, and says which model they concern.
        with warnings.catch_warnings(action="ignore", category=FallbackWarning), ExitStack() as stack:
            try:
                held = models.holding([self.role, *beside], self.survey)
            except NoTwinError as error:
                return Shard(failed=str(error))
            for model in held.values():
                stack.enter_context(model.engine.reporting(progress))
                stack.enter_context(model.engine.tuned_as(self.survey.tuning))
            setup = Setup(self.plan, needs, text, parts, self.role, {role: held[role] for role in beside})
            try:
                whole = captures.encode(self.study.capture(held[self.role], setup))
            except OutOfTime as stopped:
                return shard(left=stopped.args[0])
            except UnsupportedError as error:
                return shard(unsupported=str(error))
            except (Exception, KeyboardInterrupt) as error:
                if isinstance(error, Exception) and (self.study.folder or not save):
                    return shard(failed=describe_failure(error))
                if save:
                    save(shard())
                raise
            return shard(whole=whole)

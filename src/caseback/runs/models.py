"""A run's models, by role, in this process or in a worker. Each is loaded or built when it is asked for."""

import gc
import math
import os
import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from caseback.claims.plan import ROLE_TITLES, Role
from caseback.engine.settings import Tuning
from caseback.errors import CasebackError, FallbackWarning, describe_failure
from caseback.model.identity import describe, weights_checksum
from caseback.model.load import load, with_frame
from caseback.model.model import Model
from caseback.model.record import ModelRecord
from caseback.model.versions import adapters_base, base_within, has_room_beside
from caseback.network import kinship
from caseback.network.network import placement
from caseback.network.source import Source
from caseback.runs import room
from caseback.runs.progress import log
from caseback.runs.request import Request
from caseback.runs.room import is_named
from caseback.store.setup import Shape


class NoTwinError(CasebackError):
    """The twin cannot be built. That costs only the claims which need it."""


@dataclass(frozen=True)
class Survey:
    """All that a run must know of its models before it captures anything."""

    records: dict[Role, ModelRecord]  # of those that have weights of their own
    shape: Shape
    tuning: Tuning
    twin_seed: int
    twin: room.TwinPlace
    together: bool  # whether there is room to hold them all

    def fallbacks_of(self, models: Mapping[Role, Model]) -> list[str]:
        """Those that are not in the record of the run's model."""
        known = self.records["model"].fallbacks
        arisen = [
            (role, why) for role, model in models.items() for why in model.fallbacks if why not in known
        ]
        named = [why if role == "model" else f"For the {ROLE_TITLES[role]}: {why}" for role, why in arisen]
        return [*named, self.twin.why] if "twin" in models and self.twin.why else named


class Models:
    """Until it has loaded anything, it can be sent to a worker."""

    def __init__(self, model: Any, request: Request, workers: int) -> None:
        self.run = uuid4().hex  # No run takes over another's models, since a folder's weights may change.
        self._given: dict[Role, Any] = {"model": model}
        if "base" in request.plan.roles:
            self._given["base"] = base_of(model, request)
        self.is_loaded = {role for role, given in self._given.items() if not is_named(given)}  # by the caller
        self._beside = {role for study in request.plan.studies.values() for role in study.beside}
        self._options: dict[Role, dict[str, Any]] = {"model": request.loading | {"seed": request.seed}}
        self._seed, self._directory = request.seed, Path.cwd()
        # Half of the workers may hold a second model. Nobody knows how many of a cluster's share one machine.
        self._copies = max(workers // 2, 1) if request.cluster is None else math.inf
        self._held: dict[Role, Model] = {}
        self._records: dict[Role, ModelRecord] = {}
        self._checksums: dict[Role, str] = {}
        self._no_twin: str | None = None  # One that cannot be built is tried only once.

    def survey(self) -> Survey:
        """Load the model and any base, and describe them."""
        model = self._get("model")
        shape = Shape(model.blocks, model.heads, model.network.unembedding_share)
        twin = room.twin_place(model, "model" in self.is_loaded, is_beside="twin" in self._beside)
        together = room.fits_beside_another(model, self._copies)
        survey = Survey({}, shape, model.engine.tuning, model.twin_seed(self._seed), twin, together)
        del model
        if "base" in self._given:
            self._drop_all_but(self._given if together or "base" in self._beside else ())
            with warnings.catch_warnings(action="ignore", category=FallbackWarning):
                together &= room.fits_beside_another(self._get("base"), self._copies)
        return replace(survey, records=dict(self._records), together=together)

    def holding(self, roles: Collection[Role], survey: Survey) -> dict[Role, Model]:
        """The models of these roles, which must be as the run's `survey` found them. Others make way."""
        if not self._records:  # The others are made after its pattern.
            self._get("model")
        if not survey.together and not self._held.keys() >= set(roles):
            self._drop_all_but(roles)
        held = {role: self._twin(survey) if role == "twin" else self._get(role) for role in roles}
        for role, record in self._records.items():
            if record.with_frame_of(survey.records[role]).fingerprint != survey.records[role].fingerprint:
                raise CasebackError(
                    f"Two loads of {record.name!r} differ in weights, tokenizer, dtype, device or package "
                    "versions. Leave its files alone while the run lasts, give --revision, --dtype and "
                    "--device, and use workers of one kind. Earlier work is kept."
                )
        frames = {role: survey.records.get(role, survey.records["model"]).chat_frame for role in held}
        return {role: with_frame(model, frames[role]) for role, model in held.items()}

    def check_unchanged(self, roles: Iterable[Role]) -> None:
        """transformers may leave a caller's weights mapped from their file, which can be written over."""
        if any(
            weights_checksum(self._held[role]) != self._checksums[role] for role in self.is_loaded & {*roles}
        ):
            raise CasebackError(
                "The model's weights changed during the run, as they do if the file that they were loaded "
                "from is written over. Load it again, or give the run its folder. Earlier work is kept."
            )

    def _drop_all_but(self, roles: Iterable[Role]) -> None:
        self._held = {role: self._held[role] for role in self._held.keys() & {*roles, *self.is_loaded}}
        gc.collect()

    def _get(self, role: Role) -> Model:
        if role not in self._held:
            is_beside = role == "base" and role in self._beside and is_named(self._given[role])
            model = self._base_beside() if is_beside else self._loaded(self._given[role], self._options[role])
            self._held[role] = model
            record, adapters = describe(model), getattr(model.network.module, "peft_config", {}).values()
            # The name of an adapter's base was read from a file, and a loaded adapter goes by it.
            is_read = record.name in [adapter.base_model_name_or_path for adapter in adapters]
            if (is_read or isinstance(self._given[role], Source)) and Path(record.name).is_absolute():
                record = record.model_copy(update={"name": Path(record.name).name})
            self._records[role] = record
            if role in self.is_loaded:
                self._checksums[role] = weights_checksum(model)
            if role == "model":
                self._options["model"] |= {"dtype": model.network.dtype}  # for when it is loaded again
                self._options["base"] = _options_like(model, self._given.get("base"))
                self._twin_makers = {place: model.twin_maker(self._seed, place) for place in (None, "cpu")}
        return self._held[role]

    def _base_beside(self) -> Model:
        """An adapter's base shares its weights. Another goes to the CPU if the card has no room for it."""
        model, given, options = self._get("model"), self._given["base"], self._options["base"]
        source = (
            given
            if isinstance(given, Source)
            else Source(os.fspath(given), None, options["trust_remote_code"])
        )
        if source == adapters_base(model) and (within := base_within(model)):
            return within
        if options["device"] == "cpu" or has_room_beside(model, source):
            return self._loaded(given, options)
        base = self._loaded(given, options | {"device": "cpu"})
        model.fall_back("The base does not fit beside the model, so it runs on the CPU, which is slow.")
        return base

    def _loaded(self, given: Any, options: dict[str, Any]) -> Model:
        if not is_named(given):
            return given if isinstance(given, Model) else load(given, **options)
        if isinstance(given, Source):
            given, options = given.name, options | {"revision": given.revision}
        # A worker may have another working directory.
        is_elsewhere = Path.cwd() != self._directory and (self._directory / given).exists()
        model = load(self._directory / given if is_elsewhere else given, **options)
        model.origin = replace(model.origin, name=os.fspath(given))
        return model

    def _twin(self, survey: Survey) -> Model:
        if self._no_twin or survey.twin.device is None:
            raise NoTwinError(self._no_twin or survey.twin.why)
        if "twin" not in self._held:
            log.info("Building the untrained twin.")
            try:
                self._held["twin"] = self._twin_makers[survey.twin.why and "cpu"]()
            except Exception as error:
                self._no_twin = describe_failure(error)
                raise NoTwinError(self._no_twin) from error
        return self._held["twin"]


def base_of(model: Any, request: Request) -> Any:
    """The base that the run was given, or else an adapter's own. It is found before any weights load."""
    trust, base = request.loading.get("trust_remote_code", False), request.base
    if base is None and is_named(model):
        (adapter := room.source(model, request)).config()
        base = adapter.separate_base()
    elif base is None:
        module = model.network.module if isinstance(model, Model) else model
        if (settings := getattr(module, "active_peft_config", None)) and settings.base_model_name_or_path:
            base = Source(settings.base_model_name_or_path, settings.revision, trust)
    elif is_named(base):
        Source(os.fspath(base), None, trust).config()
    if (
        is_named(model)
        and is_named(base)
        and any("base" in one.beside for one in request.plan.studies.values())
    ):
        named = base if isinstance(base, Source) else Source(os.fspath(base), None, trust)
        kinship.check_sources(named, room.source(model, request))
    if base is None:
        raise CasebackError(
            "A study compares the model with the one that it was tuned from. Give that with --base (base= in "
            "Python) or, to `caseback diff`, before the fine-tune. Only an adapter names its own."
        )
    return base


def _options_like(model: Model, base: Any) -> dict[str, Any]:
    """A base's prompts are written as the model's are. One that is still to be loaded is placed as it is."""
    tokens, network = model.tokens, model.network
    options: dict[str, Any] = {"bos": bool(tokens.start), "chat": tokens.chat, "special": tokens.special}
    options |= {"engine": model.engine.name, "trust_remote_code": model.origin.trust_remote_code}
    placed = {"dtype": network.dtype, "device": placement(network.module)}
    chat_options = {"chat_options": tokens.frame.options if tokens.frame else None}
    return options | chat_options | (placed if is_named(base) else {"tokenizer": tokens.tokenizer})

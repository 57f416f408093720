"""A base model and its fine-tune: checked against each other, and held together or in turn."""

import gc
import os
from dataclasses import replace
from functools import cached_property
from typing import Any, Literal, TypeAlias

from caseback.errors import CasebackError, UnsupportedError
from caseback.model import reading
from caseback.model.arguments import Prompts
from caseback.model.identity import weights_checksum
from caseback.model.load import load
from caseback.model.model import Model, Origin
from caseback.model.ready import ready
from caseback.network import adapters, kinship, loading, memory
from caseback.network.names import dtype_name
from caseback.network.network import placement
from caseback.network.parts import Weights
from caseback.network.source import Source
from caseback.trials import Prompt

Version: TypeAlias = Model | str | os.PathLike
Side = Literal["base", "tuned"]


def adapters_base(tuned: Model) -> Source | None:
    """The model that an adapter names as its base."""
    settings = getattr(tuned.network.module, "active_peft_config", None)
    if settings is None or not settings.base_model_name_or_path:
        return None
    return Source(settings.base_model_name_or_path, settings.revision, tuned.origin.trust_remote_code)


def base_within(tuned: Model) -> Model | None:
    """An adapter's base as a model of its own, on the very same weights, if the adapter left them alone."""
    module, named = tuned.network.module, adapters_base(tuned)
    if not kinship.holds_its_base(module) or tuned.origin.untrained_seed is not None:
        return None
    name, commit = (named.name, named.commit()) if named else (f"the base of {tuned.origin.name}", None)
    origin = Origin(name, commit, None, tuned.origin.trust_remote_code)
    return Model(kinship.without_adapter(module), tuned.tokens, origin, tuned.engine.executor)


def has_room_beside(model: Model, source: Source) -> bool:
    """Whether the weights of `source` fit where `model` is, in its dtype."""
    needed = loading.weight_bytes(source.config(), model.network.dtype, source.trust_remote_code)
    return needed < loading.FOR_WEIGHTS * memory.free_bytes(placement(model.network.module))


class Versions:
    """`versions["base"]` and `versions["tuned"]`, which read the same ids.

    If they are `apart`, asking for one drops the other, so a caller must keep no hold on either.
    """

    def __init__(self, base: Version | None, tuned: Version) -> None:
        given: dict[Side, Any] = {"base": base, "tuned": tuned}
        for model in (model for model in given.values() if model is not None and not _is_named(model)):
            ready(model)
        if tuned is None:
            raise CasebackError("The fine-tune is missing. Give the base, and then the fine-tune.")
        if _is_named(base) and _is_named(tuned):
            kinship.check_sources(Source(os.fspath(base)), Source(os.fspath(tuned)))  # type: ignore[arg-type]
        self._options = _options_like(next((m for m in given.values() if isinstance(m, Model)), None))
        self._sources = {side: Source(os.fspath(m)) for side, m in given.items() if _is_named(m)}
        self._held: dict[Side, Model] = {side: m for side, m in given.items() if isinstance(m, Model)}
        self._widened: dict[Side, Model] = {}
        self._checksums: dict[Side, str] = {}  # of those that have had their turn
        first = self._loaded("tuned")
        self.tokens, self._options = first.tokens, _options_like(first)
        self._find_base(first)
        can_make_way = _is_named(tuned) and "base" not in self._held
        self.apart = can_make_way and not has_room_beside(first, self._sources["base"])
        if self.apart:
            sizes = self._sources["base"].config().get_text_config(decoder=True)
        else:
            _check_held(self._loaded("base"), first)
            sizes = self._held["base"].network.config
        self.vocabulary: int = max(sizes.vocab_size, first.network.vocabulary)

    def _find_base(self, tuned: Model) -> None:
        named = adapters_base(tuned)
        if "base" in self._held or self._sources.get("base", named) != named:
            return
        if within := base_within(tuned):
            self._held["base"] = within
        elif named:
            self._sources["base"] = named
        else:
            raise CasebackError(
                "Only an adapter names its own base. Give the model that this was tuned from."
            )

    def _loaded(self, side: Side) -> Model:
        if side not in self._held:
            source = self._sources[side]
            self._held[side] = load(source.name, revision=source.revision, **self._options)
        return self._held[side]

    def as_given(self, side: Side) -> Model:
        """The model with no rows for the other's added tokens."""
        if self.apart and side not in self._held:
            self._checksums |= {
                other: weights_checksum(self._held[other])
                for other in self._held.keys() - self._checksums.keys()
            }
            self._held, self._widened = {}, {}
            gc.collect()
        return self._loaded(side)

    def __getitem__(self, side: Side) -> Model:
        if (model := self.as_given(side)).network.vocabulary == self.vocabulary:
            return model
        if side not in self._widened:
            module = kinship.widened(model.network.module, self.vocabulary)
            wider = self._widened[side] = Model(module, model.tokens, model.origin, model.engine.executor)
            wider.in_force, wider.engine.progress = model.in_force, model.engine.progress
        return self._widened[side]

    @cached_property
    def weights(self) -> Weights:
        """The two sets of weights, side by side."""
        if self.apart:
            raise UnsupportedError(
                "Moving weights needs both models at once, and they do not fit together. Graft activations, "
                "load both in bfloat16, or load one with device='cpu'."
            )
        return Weights(self["base"].network, self["tuned"].network)

    @cached_property
    def are_identical(self) -> bool:
        """Whether they are known to have the same weights."""
        if self.apart:
            sums = {side: weights_checksum(model) for side, model in self._held.items()} | self._checksums
            return sums.get("base") == sums.get("tuned")
        if any(adapters.takes_the_cache(m.network.module) for m in self._held.values()):
            return False
        return self.weights.are_identical

    def prompts(self, prompts: Prompts) -> list[Prompt]:
        """In the fine-tune's tokens, and its chat template."""
        return list(map(for_both, reading.tokenise(self["tuned"], prompts)))


def for_both(prompt: Prompt) -> Prompt:
    """A prompt of the fine-tune's, which the base will run although it may not know an added token."""
    return replace(prompt, pieces=frozenset())


def _is_named(given: object) -> bool:
    return isinstance(given, str | os.PathLike)


def _options_like(model: Model | None) -> dict[str, Any]:
    if model is None:
        return {}
    placed = {"dtype": model.network.dtype, "device": placement(model.network.module)}
    return placed | {"trust_remote_code": model.origin.trust_remote_code}


def _check_held(base: Model, tuned: Model) -> None:
    kinship.check_models(base.network.module, tuned.network.module, tuned.origin.trust_remote_code)
    if base.tokens.tokenizer is not tuned.tokens.tokenizer:
        kinship.check_tokenizers(base.tokens.tokenizer, tuned.tokens.tokenizer)
    first, second = (dtype_name(model.network.dtype) for model in (base, tuned))
    if first != second:
        raise CasebackError(
            f"The base is in {first} and the fine-tune in {second}, so rounding would pass for a change. "
            "Load both in one dtype."
        )

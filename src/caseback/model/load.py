"""`caseback.load`: from a name, a folder or a transformers model to a checked Model."""

import copy
import os
from collections.abc import Mapping
from typing import Any

import torch

from caseback.errors import CasebackError
from caseback.model.model import Model, Origin, untrained_model
from caseback.network import loading
from caseback.network.chat import ChatFrame
from caseback.network.network import placement
from caseback.network.tokens import Tokens


def load(
    model: Any,
    tokenizer: Any = None,
    *,
    revision: str | None = None,
    dtype: str | torch.dtype | None = None,
    device: str | torch.device | None = None,
    bos: bool | None = None,
    chat: bool = False,
    chat_options: Mapping[str, Any] | None = None,
    chat_frame: ChatFrame | None = None,
    special: bool = False,
    engine: str = "fast",
    untrained: bool = False,
    seed: int = 0,
    trust_remote_code: bool = False,
) -> Model:
    """Load and check a causal language model: a hub name, a folder, or a transformers model.

    `bos=None` does as the tokenizer does. `chat` puts each prompt in the user's turn of the chat template.
    `untrained` gives the same architecture with weights drawn from `seed`. A model that is passed in is
    neither moved nor cast, and is left as it was found.
    """
    if engine not in ("fast", "batched", "reference"):
        raise CasebackError(f"There is no engine {engine!r}. Use 'fast', 'batched' or 'reference'.")
    if isinstance(model, str | os.PathLike):
        source = loading.Source(os.fspath(model), revision, trust_remote_code)
        config, device = source.config(), loading.checked_device(device)
        tokenizer = source.tokenizer() if tokenizer is None else tokenizer
        tokens = Tokens(tokenizer, bos, chat, special=special, chat_options=chat_options)
        dtype = loading.fitting_dtype(config, dtype, device, trust_remote_code)
        name, commit = source.name, source.commit()
        module = None if untrained else source.weights(dtype, device)
    else:
        _check_given(model, tokenizer, dtype, device)
        module, config, dtype, device = model, model.config, model.dtype, placement(model)
        tokens = Tokens(tokenizer, bos, chat, special=special, chat_options=chat_options)
        name, commit = config.name_or_path or type(model).__name__, None
    tokens = tokens.with_frame(chat_frame)
    origin = Origin(name, commit, seed if untrained else None, trust_remote_code)
    if untrained:
        return untrained_model(config, tokens, origin, dtype, device, engine)
    return Model(module, tokens, origin, engine)


def with_frame(model: Model, earlier: ChatFrame | None) -> Model:
    """`model` as if it had been loaded with `chat_frame=earlier`. The model that was given keeps its own."""
    if (tokens := model.tokens.with_frame(earlier)) is model.tokens:
        return model
    reframed = copy.copy(model)
    reframed.tokens = tokens
    return reframed


def _check_given(model: Any, tokenizer: Any, dtype: Any, device: Any) -> None:
    is_language_model = hasattr(model, "get_output_embeddings") and model.get_output_embeddings() is not None
    if not is_language_model or model.config.is_encoder_decoder:
        raise CasebackError(
            f"A {type(model).__name__} is not a causal language model. Load it with AutoModelForCausalLM."
        )
    if tokenizer is None:
        raise CasebackError("A loaded model needs its tokenizer: caseback.load(model, tokenizer=tokenizer).")
    recast = dtype is not None and loading.named_dtype(dtype) != model.dtype
    if recast or (device is not None and torch.device(device).type != model.device.type):
        raise CasebackError(
            f"The model is in {model.dtype} on {model.device}, and Caseback does not change a model that "
            "it is given. Load it as you want it, or pass its name."
        )

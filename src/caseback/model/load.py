"""`caseback.load`: from a name, a folder or a transformers model to a checked Model."""

import copy
import os
from collections.abc import Mapping

import torch
from torch import nn

from caseback.errors import CasebackError
from caseback.model.model import Model, Origin, untrained_model
from caseback.model.options import check_options
from caseback.network import adapters, loading, quantised
from caseback.network.chat import ChatFrame
from caseback.network.names import dtype_name
from caseback.network.network import placement
from caseback.network.source import Source
from caseback.network.tokenizer_files import read_tokenizer, usable
from caseback.network.tokens import Tokens
from caseback.network.types import CausalLM, Config, Tokenizer


def load(
    model: "str | os.PathLike | CausalLM",
    tokenizer: "str | os.PathLike | Tokenizer | None" = None,
    *,
    revision: str | None = None,
    dtype: str | torch.dtype | None = None,
    device: str | int | torch.device | None = None,
    bos: bool | None = None,
    chat: bool = False,
    engine: str = "fast",
    untrained: bool = False,
    seed: int = 0,
    trust_remote_code: bool = False,
    special: bool = False,
    chat_options: Mapping[str, object] | None = None,
    chat_frame: ChatFrame | None = None,
) -> Model:
    """Load and check a causal language model: a hub name, a folder, or a transformers model.

    A name or a folder may be that of a PEFT adapter. A model that is passed in is neither moved nor cast, and
    is left as it was found. `tokenizer` is a transformers tokenizer, or the name or folder of one.

    `bos=None` does as the tokenizer does. With `special`, control tokens typed in a text are control tokens.
    `chat` puts each prompt in the user's turn of the chat template, which is given `chat_options`; thinking
    is off unless they turn it on. `chat_frame` is an earlier model's `tokens.frame`, which is used again if
    it came from the same template and options, so that a template with a date in it gives the same prompts.

    `engine` is "fast", "batched" or "reference". `untrained` gives the same architecture with weights drawn
    from `seed`.
    """
    switches = {"bos": bos, "chat": chat, "untrained": untrained, "special": special}
    check_options(
        engine, seed, revision, chat_options, chat_frame, trust_remote_code=trust_remote_code, **switches
    )

    def tokens_of(tokenizer: "str | os.PathLike | Tokenizer", config: Config) -> Tokens:
        if isinstance(tokenizer, str | os.PathLike):
            tokenizer = read_tokenizer(os.fspath(tokenizer), config, trust_remote_code=trust_remote_code)
        made = Tokens(usable(tokenizer), bos, chat, special=special, chat_options=chat_options)
        return made.with_frame(chat_frame)

    untrained_seed = int(seed) if untrained else None
    if isinstance(model, str | os.PathLike):
        source = Source(os.fspath(model), revision, trust_remote_code)
        config = quantised.unquantised(source.config()) if untrained else source.config()
        quantised.check_tokens_are_independent(config)
        place = loading.checked_device(device)
        tokens = tokens_of(source.tokenizer() if tokenizer is None else tokenizer, config)
        fitting = loading.fitting_dtype(config, dtype, place, trust_remote_code)
        origin = Origin(source.name, source.commit(), untrained_seed, trust_remote_code)
        if untrained:
            loaded = untrained_model(config, tokens, origin, fitting, place, engine)
        else:
            loaded = Model(source.weights(config, fitting, place), tokens, origin, engine)
        _announce_dtype(loaded, dtype, fitting, place)
        return loaded

    module = _unwrapped(model)
    _check_given(module, tokenizer, revision)
    _check_unchanged(module, dtype, device)
    config, tokens = module.config, tokens_of(tokenizer, module.config)
    origin = Origin(config.name_or_path or type(module).__name__, None, untrained_seed, trust_remote_code)
    if untrained:
        return untrained_model(config, tokens, origin, module.dtype, placement(module), engine)
    quantised.check_tokens_are_independent(config, module)
    return Model(module, tokens, origin, engine)


def with_frame(model: Model, earlier: ChatFrame | None) -> Model:
    """`model` as if it had been loaded with `chat_frame=earlier`. The model that was given keeps its own."""
    if (tokens := model.tokens.with_frame(earlier)) is model.tokens:
        return model
    reframed = copy.copy(model)
    reframed.tokens = tokens
    return reframed


def _announce_dtype(model: Model, asked: str | torch.dtype | None, fitting: torch.dtype, device: str) -> None:
    first_choice = torch.float32 if asked is None else loading.named_dtype(asked)
    wanted, got = map(dtype_name, (first_choice, model.network.dtype))
    if got == wanted:
        return
    if fitting == first_choice:
        why = f"The checkpoint's quantiser or class does not take {wanted}"
    else:
        why = f"The weights do not fit in {wanted} on {device}"
    model.fall_back(
        f"{why}, so the model runs in {got}, where rounding can hide small effects. "
        f"Pass dtype={got!r} to accept that."
    )


def _unwrapped(model: CausalLM) -> CausalLM:
    """The model inside torch's wrappers. A compiled one would not see hooks that are added later."""
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(model.module)
    inner = model._modules.get("_orig_mod") if isinstance(model, nn.Module) else None
    return model if inner is None else _unwrapped(inner)


def _check_given(model: CausalLM, tokenizer: Tokenizer, revision: str | None) -> None:
    if not hasattr(model, "config"):
        raise CasebackError(
            f"A {type(model).__name__} is not a causal language model. Give a name on the hub, a folder, or "
            "a model from AutoModelForCausalLM."
        )
    is_language_model = hasattr(model, "get_output_embeddings") and model.get_output_embeddings() is not None
    if not is_language_model or model.config.is_encoder_decoder:
        raise CasebackError(
            f"A {type(model).__name__} is not a causal language model. Load it with AutoModelForCausalLM."
        )
    if hasattr(model, "active_peft_config"):
        adapters.check_adds_no_positions(model.active_peft_config)
    if tokenizer is None:
        raise CasebackError("A loaded model needs its tokenizer: caseback.load(model, tokenizer=tokenizer).")
    if revision:
        raise CasebackError("A loaded model has no other revision. Pass its name with `revision`.")
    # accelerate also leaves weights on the meta device when it offloads them, but it hooks their modules.
    if model.device.type == "meta" and not any(hasattr(layer, "_hf_hook") for layer in model.modules()):
        raise CasebackError(
            "The model is on the meta device, so it has no weights. Load them, or pass its name."
        )


def _check_unchanged(
    model: CausalLM, dtype: str | torch.dtype | None, device: str | int | torch.device | None
) -> None:
    """Refuse a dtype or a device that the model is not already in."""
    recast = dtype not in (None, model.dtype) and loading.named_dtype(dtype) != model.dtype
    moved = False
    if device not in (None, "auto"):
        asked = torch.device(loading.checked_device(device))
        moved = asked.type != model.device.type or asked.index not in (None, model.device.index or 0)
    if recast or moved:
        raise CasebackError(
            f"The model is in {model.dtype} on {model.device}, and Caseback does not change a model that "
            "it is given. Load it as you want it, or pass its name."
        )

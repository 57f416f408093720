"""Everything about a model that could change a capture."""

import hashlib
import json
from dataclasses import asdict
from importlib.metadata import version
from uuid import uuid4

import numpy as np
import torch
from accelerate.utils import align_module_device

from caseback.hashing import digest_json
from caseback.migration import stamps
from caseback.model.model import Model
from caseback.model.record import ModelRecord
from caseback.network import hooks

PACKAGES = ("torch", "transformers", "tokenizers", "numpy", "scipy")
_BOOKKEEPING = ("_name_or_path", "transformers_version", "dtype", "architectures")
_SUMMED_ON_CPU, _SUMMED_ON_CARD = 1 << 17, 1 << 24  # at once: a CPU's part stays in its cache


def describe(model: Model) -> ModelRecord:
    """The model's record. Hashes are taken now, not at load, because a caller may have trained it since."""
    model.require_unedited("a run's record", "Give it the plain model, and call `edited` within your claim.")
    model.keep_up()
    network, tokens = model.network, model.tokens
    settings = json.loads(network.module.config.to_json_string(use_diff=False))
    config = {name: value for name, value in settings.items() if name not in _BOOKKEEPING}
    tokenizer = tokens.tokenizer
    backend = getattr(tokenizer, "backend_tokenizer", None)
    rules = json.loads(backend.to_str()) if backend else dict(sorted(tokenizer.get_vocab().items()))
    if backend:  # These two record the caller's last call, and no call of Caseback's uses them.
        rules |= {"padding": None, "truncation": None}
    return ModelRecord(
        name=model.origin.name,
        commit=model.origin.commit,
        untrained_seed=model.origin.untrained_seed,
        architecture=network.config.model_type,
        blocks=model.blocks,
        heads=model.heads,
        parameters=network.module.num_parameters(),
        weights=_weights_digest(network.module),
        config=digest_json([config, _adapter_state(network.module), *_hook_state(network.module)]),
        tokenizer=digest_json([rules, tokenizer.chat_template if tokens.chat else None]),
        bos=list(tokens.start),
        chat=tokens.chat,
        dtype=str(network.dtype).removeprefix("torch."),
        device=network.device.type,
        engine=model.engine.name,
        checks=[asdict(check) for check in model.checks],
        packages=package_versions(),
        special=tokens.special,
        chat_frame=tokens.frame,
        fallbacks=list(model.fallbacks),
        card=_card(network.module),
        tf32=network.device.type == "cuda" and torch.backends.cuda.matmul.fp32_precision == "tf32",
    )


def _card(module: torch.nn.Module) -> str | None:
    """The name of each kind of accelerator that holds weights."""
    cards = {weight.device for weight in module.parameters() if not (weight.is_cpu or weight.is_meta)}
    names = {
        getattr(getattr(torch, card.type), "get_device_name", lambda card: card.type)(card) for card in cards
    }
    return ", ".join(sorted(names)) or None


def package_versions() -> dict[str, str]:
    """The installed version of each library whose arithmetic or tokens a result rests on."""
    return {name: version(name) for name in PACKAGES}


def weights_checksum(model: Model) -> str:
    """Tells one set of weights from another, on the device that holds them. A full hash takes minutes.

    Each row's bits are summed as whole numbers, which is exact, and so the same on every device.
    """
    module = model.network.module
    digest = hashlib.sha256(digest_json(_adapter_state(module)).encode())
    saved = module.state_dict().keys()  # The other buffers are caches, which a long prompt can change.
    buffers = [name for name, _ in module.named_buffers() if name in saved]
    for name in (*dict(module.named_parameters()), *buffers):
        digest.update(_weighted_sums(_values(module, name)))
    return "weighted:" + digest.hexdigest()


def has_weights(model: Model, checksum: object) -> bool:
    """Whether the model's weights are those of which `checksum` was taken."""
    module = model.network.module
    adapters = digest_json(_adapter_state(module))
    parameters = (_values(module, name) for name, _ in module.named_parameters())
    return stamps.sums_to(checksum, adapters, parameters) or checksum == weights_checksum(model)


def _weighted_sums(values: torch.Tensor) -> bytes:
    """A sum for each row, in which every 16 bits have an odd factor of their own, so that order counts.

    The sum has 32 bits. In one as narrow as its terms, two changes of sign would cancel.
    """
    if not values.numel():
        return b""
    rows = torch.atleast_2d(values).flatten(0, -2).contiguous()
    rows = rows.view(torch.int8 if rows.itemsize == 1 else torch.int16)
    width = rows.shape[1]
    odd = np.frombuffer(hashlib.shake_128().digest(4 * width), "<i4") | 1
    factors = torch.from_numpy(odd).to(rows.device)
    parts = rows.split(max((_SUMMED_ON_CPU if rows.is_cpu else _SUMMED_ON_CARD) // width, 1))
    sums = [part.int().mul_(factors).sum(-1, dtype=torch.int32) for part in parts]
    return torch.cat(sums).cpu().numpy().tobytes()


def _weights_digest(module: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for name, weight in (*module.named_parameters(), *module.named_buffers()):
        digest.update(f"{name}{tuple(weight.shape)}{weight.dtype}".encode())
        digest.update(_values(module, name).cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _values(module: torch.nn.Module, name: str) -> torch.Tensor:
    """accelerate leaves an empty tensor in place of a weight that it has offloaded."""
    owner, _, attribute = name.rpartition(".")
    layer = module.get_submodule(owner)
    with align_module_device(layer, "cpu" if getattr(layer, attribute).is_meta else None):
        return getattr(layer, attribute).detach()


def _hook_state(module: torch.nn.Module) -> list[str]:
    """What a caller's hook does cannot be hashed, so a hooked model is like no other, even itself."""
    return [uuid4().hex] if hooks.has_foreign(module) else []


def _adapter_state(module: torch.nn.Module) -> list[tuple]:
    """PEFT's switches, which change what the same weights compute."""
    layers = [layer for layer in module.modules() if "_disable_adapters" in vars(layer)]
    return [
        (layer.disable_adapters, layer.active_adapters, getattr(layer, "scaling", None)) for layer in layers
    ]

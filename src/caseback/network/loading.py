"""Getting a transformers model and its tokenizer into memory, or saying why not."""

import copy
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch
import transformers
from accelerate import dispatch_model, infer_auto_device_map
from accelerate.utils import get_balanced_memory
from huggingface_hub import try_to_load_from_cache
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedConfig

from caseback.errors import CasebackError, first_line

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16, "float16": torch.float16}


@dataclass(frozen=True)
class Source:
    """A model on the hub or in a folder."""

    name: str
    revision: str | None = None
    trust_remote_code: bool = False

    @property
    def _options(self) -> dict[str, Any]:
        # Left unset, trust_remote_code makes transformers ask on standard input.
        return {"revision": self.revision, "trust_remote_code": self.trust_remote_code}

    def config(self) -> Any:
        if self.revision and Path(self.name).is_dir():
            raise CasebackError(f"The folder {self.name!r} has no revisions. Give each checkpoint's folder.")
        if Path(self.name).is_dir() and not (Path(self.name) / "config.json").is_file():
            raise CasebackError(
                f"The folder {self.name!r} has no config.json. Give a save_pretrained folder."
            )
        remedy = "Check the spelling, the revision and the network, or give the path of a model's folder."
        at = f" at the revision {self.revision!r}" if self.revision else ""
        with _explained(f"Cannot find the model {self.name!r}{at}", remedy):
            raw, _ = PreTrainedConfig.get_config_dict(self.name, revision=self.revision)
        known = raw.get("model_type") in transformers.CONFIG_MAPPING
        if not known and "auto_map" in raw and not self.trust_remote_code:
            raise CasebackError(
                f"{self.name!r} needs code from its own repository. If you trust it, pass "
                "--trust-remote-code (trust_remote_code=True in Python)."
            )
        with _explained(f"Cannot read the config of {self.name!r}", "Use a model that transformers knows."):
            config = AutoConfig.from_pretrained(self.name, **self._options)
        if not _is_causal(config):
            raise CasebackError(
                f"{self.name!r} is a {config.model_type} model, not a causal language model. "
                "Use one that predicts the next token, such as openai-community/gpt2."
            )
        return config

    def commit(self) -> str | None:
        """The hub's cache keeps each revision in a folder named by its commit."""
        if Path(self.name).exists():
            return None
        cached = try_to_load_from_cache(self.name, "config.json", revision=self.revision)
        return Path(cached).parent.name if isinstance(cached, str) else None

    def tokenizer(self) -> Any:
        cause, remedy = f"Cannot load the tokenizer of {self.name!r}", "Save the tokenizer beside the model."
        with _explained(cause, remedy):
            tokenizer = AutoTokenizer.from_pretrained(self.name, **self._options)
        # With no tokenizer files, transformers makes an empty one of the family's class.
        if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
            raise CasebackError(f"{cause}: it has no vocabulary. {remedy}")
        return tokenizer

    def weights(self, dtype: torch.dtype, device: str) -> Any:
        # Otherwise a repository with only .bin files makes transformers open a conversion request on the hub.
        os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
        remedy = "Download or save the model again, or pass --untrained for random weights."
        with _explained(f"Cannot load the weights of {self.name!r}", remedy):
            model, report = AutoModelForCausalLM.from_pretrained(
                self.name, dtype=dtype, device_map=device, output_loading_info=True, **self._options
            )
        if missing := sorted(report["missing_keys"]):
            raise CasebackError(f"{self.name!r} lacks {len(missing)} weights, such as {missing[0]}. {remedy}")
        return model


def untrained(config: Any, seed: int, dtype: torch.dtype, device: str, trust_remote_code: bool) -> Any:
    """Fresh weights for `config`, drawn on the CPU so that a seed means the same on any device."""
    with torch.random.fork_rng(devices=[]), _quiet():
        torch.default_generator.manual_seed(seed)
        model = _from_config(config, dtype, trust_remote_code)
    return (_spread(model) if device == "auto" else model.to(device)).eval()


def _spread(model: Any) -> Any:
    """As `device_map="auto"` does: whole blocks, shared evenly among the cards."""
    blocks = list(model._no_split_modules or ())
    memory = get_balanced_memory(model, no_split_module_classes=blocks)
    return dispatch_model(model, infer_auto_device_map(model, memory, no_split_module_classes=blocks))


def best_device() -> str:
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    return accelerator.type if accelerator else "cpu"


def checked_device(device: str | torch.device | None) -> str:
    if device is None:
        return best_device()
    if device != "auto":
        with _explained(f"Cannot use the device {str(device)!r}", f"Use {best_device()!r}."):
            torch.zeros(1, device=device)
    return str(device)


def named_dtype(dtype: str | torch.dtype) -> torch.dtype:
    if (name := str(dtype).removeprefix("torch.")) not in DTYPES:
        raise CasebackError(f"There is no dtype {name!r}. Use one of {', '.join(DTYPES)}.")
    return DTYPES[name]


def fitting_dtype(config: Any, wanted: str | torch.dtype | None, device: str, trust: bool) -> torch.dtype:
    """`wanted`; or by default float32 if the weights fit, whatever the checkpoint says, and else bfloat16."""
    candidates = [torch.float32, torch.bfloat16] if wanted is None else [named_dtype(wanted)]
    with torch.device("meta"), _quiet():
        count = _from_config(config, torch.float32, trust).num_parameters()
    free = _free_bytes(device)
    for dtype in candidates:
        if count * dtype.itemsize < 0.9 * free:
            return dtype
    raise CasebackError(
        f"The weights need {count * dtype.itemsize / 1e9:.1f} GB in {str(dtype).removeprefix('torch.')}, and "
        f"{device} has {free / 1e9:.1f} GB free. "
        f"In bfloat16, {0.9 * free / 2e9:.1f} billion parameters would fit."
    )


def _free_bytes(device: str) -> int:
    if device == "auto":
        cards = [torch.cuda.mem_get_info(index)[0] for index in range(torch.cuda.device_count())]
        return sum(cards) or _free_bytes("cpu")
    if device.startswith("cuda"):
        return torch.cuda.mem_get_info(device)[0]
    return psutil.virtual_memory().available


def _from_config(config: Any, dtype: torch.dtype, trust: bool) -> Any:
    return AutoModelForCausalLM.from_config(copy.deepcopy(config), dtype=dtype, trust_remote_code=trust)


def _is_causal(config: Any) -> bool:
    if "AutoModelForCausalLM" in getattr(config, "auto_map", {}):
        return True
    # Encoders such as BERT have a causal class too, which is only causal if the config says so.
    encoder = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING and not getattr(
        config, "is_decoder", False
    )
    return type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING and not (
        config.is_encoder_decoder or encoder
    )


@contextmanager
def _quiet() -> Iterator[None]:
    """Hold back transformers' warnings, which would bury the one line that names the cause."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    hook = transformers.logging.set_tqdm_hook(_bar_on_terminal_only)
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(hook)


def _bar_on_terminal_only(factory: Callable, args: tuple, options: dict) -> Any:
    return factory(*args, **options | {"disable": options.get("disable") or None, "leave": False})


@contextmanager
def _explained(cause: str, remedy: str) -> Iterator[None]:
    try:
        with _quiet():
            yield
    except Exception as error:  # The hub client, safetensors and torch share no narrower base.
        raise CasebackError(f"{cause}: {first_line(error).rstrip('.')}. {remedy}") from error

"""A checkpoint on the hub or in a folder: its config, tokenizer and weights, or why they cannot be had."""

import json
import os
import warnings
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from transformers import AutoConfig, PreTrainedConfig
from transformers.utils import cached_file

from caseback.errors import CasebackError, CasebackWarning
from caseback.network.adapters import Adapter
from caseback.network.architectures import from_config, is_causal
from caseback.network.explaining import explained
from caseback.network.tokenizer_files import read_tokenizer
from caseback.network.types import CausalLM, Config, Tokenizer
from caseback.network.weight_files import read_weights

_ADAPTER_CONFIG = "adapter_config.json"
_WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")
_NOT_FOUND = (
    "Check the spelling, the revision and the network, log in if the repository is private, or give the path "
    "of a model's folder."
)


@dataclass(frozen=True)
class Source:
    """A model, or a PEFT adapter of one, on the hub or in a folder."""

    name: str
    revision: str | None = None
    trust_remote_code: bool = False

    def config(self) -> Config:
        """The transformers config of a causal language model. An adapter's is its base's, resized by it."""
        self._check_place()
        config = self._base_config()
        if self._base is not None:
            settings, sizes = self._adapter.settings(), config.get_text_config(decoder=True)
            sizes.vocab_size = self._adapted_vocabulary(config)
            if repeated := getattr(settings, "layer_replication", None):
                sizes.num_hidden_layers = sum(end - start for start, end in repeated)
        return config

    def _base_config(self) -> Config:
        if self._base in (None, self):
            return self._saved_config()
        try:
            self._base._check_place()
            if self._base._base not in (None, self._base):
                raise CasebackError(
                    f"{self._base.name!r} is an adapter too. Merge that one with merge_and_unload, save the "
                    "result, and name it there."
                )
            return self._base._saved_config()
        except CasebackError as error:
            raise CasebackError(
                f"{self.name!r} is an adapter, and its base model is named in {_ADAPTER_CONFIG}. {error}"
            ) from error

    def _adapted_vocabulary(self, config: Config) -> int:
        """That of the adapter's saved embeddings. If it has none, peft makes room for its tokenizer."""
        with torch.device("meta"):
            base = from_config(config, torch.float32, self.trust_remote_code)
        if saved := self._adapter.vocabulary(base):
            return saved
        size = config.get_text_config(decoder=True).vocab_size
        if self._base is self or not self._has_tokenizer() or (tokens := len(self.tokenizer())) <= size:
            return size
        warnings.warn(
            f"The adapter's tokenizer has {tokens:,} tokens and its base model {size:,}, and it holds no "
            "whole embeddings. As in peft, new rows that it did not train are near the mean of the others. "
            "To keep those that it was trained with, save it with save_embedding_layers=True.",
            CasebackWarning,
            stacklevel=2,
        )
        return tokens

    def _saved_config(self) -> Config:
        if Path(self._path).is_dir() and not (Path(self._path) / "config.json").is_file():
            raise CasebackError(
                f"The folder {self.name!r} has no config.json. Give a save_pretrained folder."
            )
        with self._finding():
            raw, _ = PreTrainedConfig.get_config_dict(self._path, revision=self.revision)
        known = raw.get("model_type") in transformers.CONFIG_MAPPING
        if not known and "auto_map" in raw and not self.trust_remote_code:
            raise CasebackError(
                f"{self.name!r} needs code from its own repository. If you trust it, pass "
                "--trust-remote-code (trust_remote_code=True in Python)."
            )
        with explained(f"Cannot read the config of {self.name!r}", "Use a model that transformers knows."):
            config = AutoConfig.from_pretrained(self._path, **self._options)
        if not is_causal(config):
            raise CasebackError(
                f"{self.name!r} is a {config.model_type} model, not a causal language model. "
                "Use one that predicts the next token, such as openai-community/gpt2."
            )
        return config

    def commit(self) -> str | None:
        """The commit on the hub, or None for a folder. The cache keeps each revision under that name."""
        if Path(self._path).exists():
            return None
        file = "config.json" if self._base is None else _ADAPTER_CONFIG
        cached = try_to_load_from_cache(self.name, file, revision=self.revision)
        return Path(cached).parent.name if isinstance(cached, str) else None

    def tokenizer(self) -> Tokenizer:
        """The checkpoint's tokenizer. An adapter that was saved without one has its base model's."""
        if self._base not in (None, self) and not self._has_tokenizer():
            return self._base.tokenizer()
        return read_tokenizer(self._path, self._base_config(), **self._options)

    def weights(self, config: Config, dtype: torch.dtype, device: str) -> CausalLM:
        """The transformers model of `config`, with every weight loaded. With an adapter, peft's model."""
        base = self._base or self
        model = read_weights(base.name, base._path, config, dtype, device, **base._options)
        if self._base is None:
            return model
        if self._base is self:
            warnings.warn(
                "The model's folder holds both whole weights and an adapter, so the adapter is applied to "
                "them, as transformers does. If it was already merged into them, it now counts twice: move "
                f"{_ADAPTER_CONFIG} and the adapter's weights to another folder.",
                CasebackWarning,
                stacklevel=2,
            )
        return self._adapter.applied(model, config.get_text_config(decoder=True).vocab_size)

    def separate_base(self) -> "Source | None":
        """If this is an adapter, the model that it adapts, unless that lies in the same folder."""
        return None if self._base is self else self._base

    def _has_tokenizer(self) -> bool:
        return any(map(self._file, ("tokenizer_config.json", "tokenizer.json")))

    @property
    def _adapter(self) -> Adapter:
        return Adapter(self.name, self._path, self.revision)

    @property
    def _path(self) -> str:
        return os.path.expanduser(self.name)  # noqa: PTH111 (Path would turn a hub name's slash on Windows)

    @property
    def _options(self) -> dict[str, Any]:
        # Left unset, trust_remote_code makes transformers ask on standard input.
        return {"revision": self.revision, "trust_remote_code": self.trust_remote_code}

    @cached_property
    def _base(self) -> "Source | None":
        """If this is an adapter, the Source of the weights that it adapts, which may lie beside it."""
        if (file := self._file(_ADAPTER_CONFIG)) is None:
            return None
        if any(any(Path(self._path).glob(pattern)) for pattern in _WEIGHT_FILES):
            return self
        with explained(f"Cannot read {_ADAPTER_CONFIG} in {self.name!r}", "Save the adapter again."):
            settings = json.loads(Path(file).read_text(encoding="utf-8"))
        if (base := settings.get("base_model_name_or_path")) in (None, "", self.name):
            raise CasebackError(
                f"The adapter in {self.name!r} names no base model. Set base_model_name_or_path in its "
                f"{_ADAPTER_CONFIG}, or save the base model in the same folder."
            )
        return Source(base, settings.get("revision"), self.trust_remote_code)

    def _file(self, name: str) -> str | None:
        """The path of one of the checkpoint's files, fetched if need be, or None if it has no such file."""
        with self._finding():
            return cached_file(
                self._path,
                name,
                revision=self.revision,
                _raise_exceptions_for_gated_repo=False,
                _raise_exceptions_for_missing_entries=False,
                _raise_exceptions_for_connection_errors=False,
            )

    def _finding(self) -> AbstractContextManager[None]:
        at = f" at the revision {self.revision!r}" if self.revision else ""
        return explained(f"Cannot find the model {self.name!r}{at}", _NOT_FOUND)

    def _check_place(self) -> None:
        place = Path(self._path)
        if not self.name.strip():
            raise CasebackError("The model's name is empty. Give a name on the hub, or a model's folder.")
        if place.is_file():
            raise CasebackError(f"{self.name!r} is a file. Give the folder that save_pretrained wrote.")
        if not place.exists() and (place.is_absolute() or self.name.startswith(".")):
            at = f" at the revision {self.revision!r}" if self.revision else ""
            raise CasebackError(
                f"Cannot find the model {self.name!r}{at}: there is no such folder. Check the path."
            )
        if self.revision and place.is_dir():
            raise CasebackError(f"The folder {self.name!r} has no revisions. Give each checkpoint's folder.")

"""A checkpoint on the hub or in a folder: its config, tokenizer and weights, or why they cannot be had."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch
import transformers
from huggingface_hub import try_to_load_from_cache
from transformers import AutoConfig, PreTrainedConfig
from transformers.utils import cached_file, is_peft_available

from caseback.errors import CasebackError
from caseback.network.architectures import auto_class, is_causal
from caseback.network.explaining import explained
from caseback.network.tokenizer_files import read_tokenizer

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

    def config(self) -> Any:
        """The transformers config of a causal language model. For an adapter, that of its base model."""
        self._check_place()
        if self._base not in (None, self):
            try:
                return self._base.config()
            except CasebackError as error:
                raise CasebackError(
                    f"{self.name!r} is an adapter, and its base model is named in {_ADAPTER_CONFIG}. {error}"
                ) from error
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

    def tokenizer(self) -> Any:
        """The checkpoint's tokenizer. An adapter that was saved without one has its base model's."""
        if self._base not in (None, self) and not self._file("tokenizer_config.json"):
            return self._base.tokenizer()
        return read_tokenizer(self._path, **self._options)

    def weights(self, config: Any, dtype: torch.dtype, device: str) -> Any:
        """The transformers model of `config`, with every weight loaded and its adapter applied."""
        # Otherwise a repository with only .bin files makes transformers open a conversion request on the hub.
        os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")
        if self._base is None:
            return self._base_weights(config, dtype, device)
        if not is_peft_available():
            raise CasebackError(
                f"{self.name!r} holds a PEFT adapter, which needs peft. Run `pip install peft`."
            )
        model = self._base._base_weights(config, dtype, device)
        remedy = (
            "Check that it was made for this base model, or merge it with merge_and_unload and save that."
        )
        with explained(f"Cannot load the adapter in {self.name!r}", remedy):
            report = model.load_adapter(self._path, adapter_kwargs={"revision": self.revision})
        if unmatched := sorted({*report.missing_keys, *report.unexpected_keys}):
            raise CasebackError(
                f"The adapter in {self.name!r} and its base model disagree on {len(unmatched)} weights, "
                f"such as {unmatched[0]}. {remedy}"
            )
        return model

    def _base_weights(self, config: Any, dtype: torch.dtype, device: str) -> Any:
        remedy = "Download or save the model again, or pass --untrained for random weights."
        # transformers hangs when it casts weights on their way to an Apple GPU, so they are cast on the CPU.
        by_way_of_cpu = device.startswith("mps")
        with (
            explained(f"Cannot load the weights of {self.name!r}", remedy),
            # If transformers applies an adapter itself, it no longer reports which base weights are missing.
            patch("transformers.integrations.peft.is_peft_available", return_value=False),
        ):
            model, report = auto_class(config).from_pretrained(
                self._path,
                dtype=dtype,
                device_map="cpu" if by_way_of_cpu else device,
                output_loading_info=True,
                **self._options,
            )
            model = model.to(device) if by_way_of_cpu else model
        if missing := sorted(report["missing_keys"]):
            raise CasebackError(f"{self.name!r} lacks {len(missing)} weights, such as {missing[0]}. {remedy}")
        return model

    @property
    def _path(self) -> str:
        return os.path.expanduser(self.name)  # noqa: PTH111 (Path would turn a hub name's slash on Windows)

    @property
    def _options(self) -> dict[str, Any]:
        # Left unset, trust_remote_code makes transformers ask on standard input.
        return {"revision": self.revision, "trust_remote_code": self.trust_remote_code}

    @cached_property
    def _base(self) -> Any:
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

    def _finding(self) -> Any:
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

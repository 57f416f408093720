"""A saved PEFT adapter, which peft itself reads and applies."""

import re
import warnings
from dataclasses import dataclass
from typing import Any

import torch
from transformers.utils import is_peft_available

from caseback.errors import CasebackError
from caseback.network.explaining import explained
from caseback.network.types import CausalLM

_WRAPPERS = (".modules_to_save", ".token_adapter")
_REMEDY = "Check that it was made for this base model, or merge it with merge_and_unload and save that."


@dataclass(frozen=True)
class Adapter:
    """The adapter at `path`, which the user called `name`."""

    name: str
    path: str
    revision: str | None

    def settings(self) -> Any:
        """peft's config. An adapter that cannot be studied is refused here, before any weights are loaded."""
        if not is_peft_available():
            raise CasebackError(
                f"{self.name!r} holds a PEFT adapter, which needs peft. Run `pip install peft`."
            )
        from peft import PeftConfig

        with explained(
            f"Cannot read the adapter in {self.name!r}", "Upgrade peft, or save the adapter again."
        ):
            settings: Any = PeftConfig.from_pretrained(self.path, revision=self.revision)
        if settings.task_type not in (None, "CAUSAL_LM"):
            raise CasebackError(
                f"The adapter in {self.name!r} was made for the task {settings.task_type}, not to predict "
                "the next token. Use one whose task_type is CAUSAL_LM."
            )
        check_adds_no_positions(settings)
        return settings

    def vocabulary(self, base: CausalLM) -> int | None:
        """How many tokens its saved embeddings have, if it has any. `base` needs no weights."""
        from peft import load_peft_weights

        ends = base.get_input_embeddings(), base.get_output_embeddings()
        names = "|".join(
            re.escape(name.split(".")[-1]) for name, part in base.named_modules() if part in ends
        )
        is_embedding = re.compile(rf"\.({names})(\.token_adapter|\.base_layer)*\.weight$").search
        with explained(f"Cannot load the adapter in {self.name!r}", "Download or save it again."):
            saved = load_peft_weights(self.path, device="cpu", revision=self.revision)
        return next((len(weight) for key, weight in saved.items() if is_embedding(key)), None)

    def applied(self, base: CausalLM, vocabulary: int) -> CausalLM:
        """The PeftModel of `base`, whose embeddings are first given so many tokens."""
        from peft import PeftModel

        options: dict[str, Any] = {"revision": self.revision, "torch_device": "cpu"}
        with (
            explained(f"Cannot load the adapter in {self.name!r}", _REMEDY),
            torch.random.fork_rng(devices=[]),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", ".*Found (missing|unexpected) adapter keys")
            torch.default_generator.manual_seed(0)  # What was not saved is the same in every process.
            if vocabulary != base.config.get_text_config(decoder=True).vocab_size:
                base.resize_token_embeddings(vocabulary, mean_resizing=self.vocabulary(base) is None)
            model = PeftModel.from_pretrained(base, self.path, **options)
            # from_pretrained keeps this report to itself.
            renamed = getattr(base, "_checkpoint_conversion_mapping", None)
            report = model.load_adapter(self.path, model.active_adapter, key_mapping=renamed, **options)
        # peft saves an embedding that it wraps a second time, if that is resized or tied, and reads one copy.
        wrappers = tuple(f"{name}." for name, _ in model.named_modules() if name.endswith(_WRAPPERS))
        unused = [key for key in report.unexpected_keys if not key.startswith(wrappers)]
        if unmatched := sorted([*unused, *report.missing_keys]):
            raise CasebackError(
                f"The adapter in {self.name!r} and its base model disagree on {len(unmatched)} weights, "
                f"such as {unmatched[0]}. {_REMEDY}"
            )
        return model


def takes_the_cache(model: CausalLM) -> bool:
    """Whether peft gives each call of `model` a tuned prefix, in place of the cache that it was passed."""
    return hasattr(model, "active_peft_config") and model.active_peft_config.is_prompt_learning


def check_adds_no_positions(settings: Any) -> None:
    """Refuse prompt tuning and its like, by peft's config. Prefix tuning adds only keys and values."""
    if settings.is_prompt_learning and settings.peft_type not in ("PREFIX_TUNING", "CARTRIDGE"):
        raise CasebackError(
            f"This adapter ({settings.peft_type.value}) puts {settings.num_virtual_tokens} virtual tokens "
            "before every prompt, and Caseback reads one state for each real token. Study its base model, or "
            "an adapter that changes weights, such as a LoRA."
        )

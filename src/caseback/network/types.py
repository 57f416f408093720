"""Names for transformers' objects, to annotate with. Using one imports neither transformers nor torch."""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from transformers import PreTrainedConfig, PreTrainedModel, PreTrainedTokenizerBase

CausalLM: TypeAlias = "PreTrainedModel"  # or peft's wrapper, which passes on its attributes
Config: TypeAlias = "PreTrainedConfig"
Tokenizer: TypeAlias = "PreTrainedTokenizerBase"

"""Loading a tokenizer, whichever files it was saved in."""

from pathlib import Path
from typing import Any

from transformers import AutoTokenizer, PreTrainedTokenizerBase
from transformers.integrations.mistral.tokenizer import convert_tekken_tokenizer
from transformers.utils import is_protobuf_available, is_sentencepiece_available

from caseback.errors import CasebackError
from caseback.network.explaining import explained


def read_tokenizer(name: str, revision: str | None = None, trust_remote_code: bool = False) -> Any:
    """The tokenizer in a folder or a hub repository."""
    cause, remedy = f"Cannot load the tokenizer of {name!r}", "Save the tokenizer beside the model."
    with explained(cause, remedy):
        try:
            tokenizer = AutoTokenizer.from_pretrained(
                name, revision=revision, trust_remote_code=trust_remote_code, mistral_format=False
            )
        except (ValueError, ImportError) as error:
            # When it cannot read a SentencePiece file, transformers tries tiktoken and reports that failure.
            if "tiktoken" in str(error) and not (is_sentencepiece_available() and is_protobuf_available()):
                raise CasebackError(
                    f"{cause}: it is a tokenizer.model file, which needs SentencePiece. "
                    "Run `pip install sentencepiece protobuf`."
                ) from error
            raise
    tokenizer = usable(tokenizer)
    # With no tokenizer files, transformers makes an empty one of the family's class.
    if len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
        raise CasebackError(f"{cause}: it has no vocabulary. {remedy}")
    return tokenizer


def usable(tokenizer: Any) -> Any:
    """A tokenizer that knows its control tokens: this one, a processor's own, or Mistral's converted."""
    if not isinstance(tokenizer, PreTrainedTokenizerBase):
        if not isinstance(getattr(tokenizer, "tokenizer", None), PreTrainedTokenizerBase):
            raise CasebackError(
                f"A {type(tokenizer).__name__} is not a transformers tokenizer. Load one with AutoTokenizer."
            )
        tokenizer = tokenizer.tokenizer
    if type(tokenizer).__name__ == "MistralCommonBackend":
        return _from_tekken(Path(tokenizer._tokenizer_path))
    # Read from tekken.json alone, a tokenizer has the vocabulary but neither the BOS nor the chat template.
    file = Path(tokenizer.init_kwargs.get("vocab_file") or "")
    return _from_tekken(file) if "tekken" in file.name and tokenizer.bos_token is None else tokenizer


def _from_tekken(file: Path) -> Any:
    remedy = "Load it with AutoTokenizer.from_pretrained(..., mistral_format=False)."
    with explained(f"Cannot read {file.name} as Mistral's tekken.json", remedy):
        tokenizer = convert_tekken_tokenizer(str(file))
    tokenizer.add_bos_token = True  # as mistral-common does
    return tokenizer

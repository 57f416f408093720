"""Loading a tokenizer, whichever files it was saved in."""

from pathlib import Path

from transformers import AutoTokenizer, PreTrainedTokenizerBase
from transformers.integrations.mistral.tokenizer import convert_tekken_tokenizer
from transformers.utils import cached_file, is_protobuf_available, is_sentencepiece_available

from caseback.errors import CasebackError
from caseback.network.explaining import explained
from caseback.network.types import Config, Tokenizer


def read_tokenizer(
    name: str, config: Config, revision: str | None = None, trust_remote_code: bool = False
) -> Tokenizer:
    """The tokenizer in a folder or a hub repository, for the model of `config`."""
    cause, remedy = f"Cannot load the tokenizer of {name!r}", "Save the tokenizer beside the model."
    with explained(cause, remedy):
        is_sentencepiece = not _has(name, revision, "tokenizer.json") and _has(
            name, revision, "tokenizer.model"
        )
        # Without SentencePiece, transformers tries tiktoken and reports that failure.
        if is_sentencepiece and not (
            trust_remote_code or (is_sentencepiece_available() and is_protobuf_available())
        ):
            raise CasebackError(
                f"{cause}: it is a tokenizer.model file, which needs SentencePiece. "
                "Run `pip install sentencepiece protobuf`."
            )
        try:
            tokenizer = usable(
                AutoTokenizer.from_pretrained(
                    name, revision=revision, trust_remote_code=trust_remote_code, mistral_format=False
                )
            )
        except ValueError as error:
            if not str(error).startswith("Couldn't instantiate the backend tokenizer"):
                raise
            tokenizer = None
    # With no tokenizer files, transformers fails like that, or makes an empty one of the family's class.
    if tokenizer is None or len(tokenizer) <= len(tokenizer.added_tokens_decoder) + 1:
        raise CasebackError(f"{cause}: it has no vocabulary. {remedy}")
    # A SentencePiece file does not say whether texts begin with a BOS, and transformers takes that for no.
    if is_sentencepiece and "add_bos_token" not in tokenizer.init_kwargs:
        bos = getattr(config.get_text_config(decoder=True), "bos_token_id", None)
        if bos in range(len(tokenizer)):
            tokenizer.bos_token = tokenizer.convert_ids_to_tokens(bos)
            tokenizer.add_bos_token = True
    return tokenizer


def _has(name: str, revision: str | None, file: str) -> bool:
    quietly = {
        "_raise_exceptions_for_missing_entries": False,
        "_raise_exceptions_for_connection_errors": False,
    }
    return cached_file(name, file, revision=revision, **quietly) is not None


def usable(tokenizer: Tokenizer) -> Tokenizer:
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


def _from_tekken(file: Path) -> Tokenizer:
    remedy = "Load it with AutoTokenizer.from_pretrained(..., mistral_format=False)."
    with explained(f"Cannot read {file.name} as Mistral's tekken.json", remedy):
        tokenizer = convert_tekken_tokenizer(str(file))
    tokenizer.add_bos_token = True  # as mistral-common does
    return tokenizer

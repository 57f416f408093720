"""Text to tokens and back. Users' text stays text: it becomes a control token only if they ask."""

import copy
import re
import warnings
from collections.abc import Sequence
from typing import Any

from transformers import AddedToken
from transformers.convert_slow_tokenizer import bytes_to_unicode

from caseback.errors import CasebackWarning
from caseback.network.spacing import is_spaced_word

Ids = tuple[int, ...]

_MARKUP = re.compile(r"<.+>|\[.+\]")
_BYTES = {character: byte for byte, character in bytes_to_unicode().items()}


class Vocabulary:
    """A tokenizer, and whether control tokens that are typed in a text are read as such (`special`)."""

    def __init__(self, tokenizer: Any, special: bool) -> None:
        self.tokenizer, self.special = tokenizer, bool(special)
        controls = [
            token.content
            for token in tokenizer.added_tokens_decoder.values()
            if token.special or _MARKUP.fullmatch(token.content)
        ]
        self._control = re.compile("|".join(map(re.escape, controls)) or "(?!)")
        self._plain = tokenizer if special else _without_controls(tokenizer, controls)

    def encode(self, text: str) -> Ids:
        """The ids of `text` alone, with no BOS or chat template."""
        self._warn_of_controls(text)
        return self._encode(text)

    def text(self, ids: Sequence[int]) -> str:
        """What these ids decode to, control tokens included."""
        return self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False)

    def label(self, token: int) -> str:
        """One token as text, with its leading space. Bytes that are part of a character show as \\xNN."""
        piece = self.tokenizer.convert_ids_to_tokens(int(token))
        if piece is None:
            return f"<unused {token}>"
        text = self.text([token])
        if "\ufffd" in text and all(character in _BYTES for character in piece):
            return bytes(_BYTES[character] for character in piece).decode(errors="backslashreplace")
        return " " + text if piece.startswith("▁") and not text.startswith(" ") else text

    def ends_word(self, answer: str, following: int) -> bool:
        """Whether `answer` is complete when this token follows it: "1" is not "12"."""
        return not (is_spaced_word(answer[-1:]) and is_spaced_word(self.label(following)[:1]))

    def _encode(self, text: str) -> Ids:
        split = not self.special
        return tuple(
            self._plain.encode(text, add_special_tokens=False, split_special_tokens=split, verbose=False)
        )

    def _with_controls(self, text: str) -> Ids:
        return tuple(
            self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=False, verbose=False)
        )

    def _warn_of_controls(self, text: str) -> None:
        if self.special:
            return
        # Corpora such as WikiText write <unk> for a rare word, and mean no control token by it.
        if typed := [found for found in self._control.findall(text) if found != "<unk>"]:
            warnings.warn(
                f"The text holds {typed[0]}, which is read as plain characters. To make it the model's "
                "control token, load the model with special=True.",
                CasebackWarning,
                stacklevel=3,
            )

    def _warn_of_padding(self, ids: Ids) -> None:
        fillers = {self.tokenizer.pad_token_id, self.tokenizer.eos_token_id}
        after_bos = ids[1:] if ids[0] == self.tokenizer.bos_token_id else ids
        if after_bos and fillers & {after_bos[0], after_bos[-1]}:
            warnings.warn(
                "A prompt's ids begin or end with the token for padding or the end of text, and the model "
                "reads every id. If that is padding, give all that the tokenizer returned, with its mask.",
                CasebackWarning,
                stacklevel=3,
            )

    def _ends_in_control(self, text: str) -> bool:
        return any(text.endswith(control) for control in self._control.findall(text))

    def _is_token(self, text: str) -> bool:
        return len(self._encode(text)) == 1


def _without_controls(tokenizer: Any, controls: list[str]) -> Any:
    """`split_special_tokens` passes over added tokens such as <think>, unless they are marked special."""
    unmarked = [t.content for t in tokenizer.added_tokens_decoder.values() if not t.special]
    if not (markup := [content for content in unmarked if content in controls]):
        return tokenizer
    plain = copy.deepcopy(tokenizer)
    plain.add_tokens([AddedToken(content, special=True, normalized=False) for content in markup], True)
    return plain

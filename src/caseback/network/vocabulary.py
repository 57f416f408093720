"""Text to tokens and back. Users' text stays text: it becomes a control token only if they ask."""

import copy
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace

from transformers import AddedToken
from transformers.convert_slow_tokenizer import bytes_to_unicode

from caseback.errors import CasebackError, CasebackWarning
from caseback.network.spacing import is_spaced_word
from caseback.network.types import Tokenizer
from caseback.trials import Edit, Patch, Prompt, Trial
from caseback.trials.score import Ids

_MARKUP = re.compile(r"<.+>|\[.+\]")
_BYTES = {character: byte for byte, character in bytes_to_unicode().items()}


class Vocabulary:
    """A tokenizer, and whether control tokens that are typed in a text are read as such (`special`)."""

    def __init__(self, tokenizer: Tokenizer, special: bool) -> None:
        self.tokenizer, self.special = tokenizer, bool(special)
        controls = [
            token.content
            for token in tokenizer.added_tokens_decoder.values()
            if token.special or _MARKUP.fullmatch(token.content)
        ]
        self._control = re.compile("|".join(map(re.escape, controls)) or "(?!)")
        self._plain = tokenizer if special else _without_controls(tokenizer, controls)
        self._agreed: set[tuple[int, str]] = set()  # A sweep brings the same prompts thousands of times.

    def encode(self, text: str) -> Ids:
        """The ids of `text` alone, with no BOS or chat template."""
        if not isinstance(text, str):
            raise CasebackError(f"Only text can be encoded, not {text!r:.60}. Give one string.")
        self._warn_of_controls(text)
        return self._encode(text)

    def text(self, ids: Sequence[int]) -> str:
        """What these ids decode to, control tokens included."""
        try:
            return self.tokenizer.decode(list(ids), clean_up_tokenization_spaces=False)
        except (OverflowError, TypeError) as error:
            raise CasebackError(f"{ids!r:.60} are not token ids. Give whole numbers from 0 up.") from error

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

    def check_prompt(self, prompt: Prompt) -> None:
        """Refuse a prompt from a tokenizer in which any of its ids is another token."""
        for token, piece in sorted(prompt.pieces - self._agreed):
            if self._piece(token) == piece:
                self._agreed.add((token, piece))
            elif token in prompt.ids:
                raise CasebackError(
                    f"The prompt {prompt.text!r:.60} was made by another tokenizer: its id {token} was "
                    f"{piece!r}, and here it is {self.label(token)!r}. Give its text or its conversation, or "
                    "make it again with this model's `prompt`."
                )

    def check_sources(self, edits: Iterable[Edit]) -> None:
        """As `check_prompt`, for the source of each patch."""
        for edit in edits:
            if isinstance(edit, Patch):
                self.check_prompt(edit.source)

    def checked(self, trial: Trial) -> Trial:
        """`trial`, unless a prompt in it is another tokenizer's. The engine refuses what is not a trial."""
        if isinstance(trial, Trial):
            self.check_prompt(trial.prompt)
            self.check_sources(trial.edits)
        return trial

    def _signed(self, prompt: Prompt) -> Prompt:
        """`prompt`, with a record of what its ids stand for here."""
        return replace(prompt, pieces=frozenset((token, self._piece(token)) for token in set(prompt.ids)))

    def _piece(self, token: int) -> str:
        return self.tokenizer.convert_ids_to_tokens(token) or ""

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


def _without_controls(tokenizer: Tokenizer, controls: list[str]) -> Tokenizer:
    """`split_special_tokens` passes over added tokens such as <think>, unless they are marked special."""
    unmarked = [t.content for t in tokenizer.added_tokens_decoder.values() if not t.special]
    if not (markup := [content for content in unmarked if content in controls]):
        return tokenizer
    plain = copy.deepcopy(tokenizer)
    plain.add_tokens([AddedToken(content, special=True, normalized=False) for content in markup], True)
    return plain

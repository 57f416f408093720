"""The keywords of `caseback.load`, as far as they can be checked before torch is imported."""

from collections.abc import Hashable, Mapping
from numbers import Integral
from typing import get_args

from caseback.engine.settings import Executor
from caseback.errors import CasebackError
from caseback.network import names
from caseback.network.chat import ChatFrame

_SWITCHES = ("bos", "chat", "untrained", "trust_remote_code", "special")
KEYWORDS = (
    "tokenizer",
    "revision",
    "dtype",
    "device",
    "engine",
    "seed",
    "chat_options",
    "chat_frame",
    *_SWITCHES,
)


def check_options(
    engine: object = "fast",
    seed: object = 0,
    revision: object = None,
    chat_options: object = None,
    chat_frame: object = None,
    **others: object,
) -> None:
    """Refuse a value that is wrong whatever the model is."""
    for name in _SWITCHES:
        # Any text is true to Python, so trust_remote_code="no" would mean yes.
        value = others.get(name)
        if value is not None and (not isinstance(value, Hashable) or value not in (True, False)):
            raise CasebackError(f"`{name}` must be True or False, not {value!r}.")
    if engine not in get_args(Executor):
        raise CasebackError(f"There is no engine {engine!r}. Use 'fast', 'batched' or 'reference'.")
    if not isinstance(seed, Integral) or not -(2**63) <= int(seed) < 2**63:
        raise CasebackError(f"`seed` must be a whole number of at most 63 bits, not {seed!r}.")
    if not isinstance(revision, str | None):
        raise CasebackError(f"`revision` must be the name of a branch, a tag or a commit, not {revision!r}.")
    named = isinstance(chat_options, Mapping) and all(isinstance(name, str) for name in chat_options)
    if chat_options is not None and not named:
        raise CasebackError(
            f"`chat_options` must be a dict, such as {{'enable_thinking': True}}, not {chat_options!r}."
        )
    if not isinstance(chat_frame, ChatFrame | None):
        raise CasebackError(f"`chat_frame` must be an earlier model's `tokens.frame`, not {chat_frame!r}.")


def check_placement(dtype: object, device: object) -> None:
    """Refuse a misspelt dtype or device. Whether this machine has the device, only torch can say."""
    if isinstance(dtype, str):
        names.known_dtype(dtype)
    if isinstance(device, str):
        names.known_device(device)

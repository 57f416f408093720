"""A list of answers that is written in one cell, as JSON, Python or NumPy writes it."""

import ast
import json
import re
from contextlib import suppress

_STRING = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+")"""
_VALUE = rf"{_STRING}|-?[0-9]++(?:\.[0-9]*+)?"
_ITEM = rf"(?:{_VALUE}|np\.\w+\((?:{_VALUE})\))"  # NumPy 2 writes np.str_('is') in a Python list.
_ITEMS = re.compile(rf"\s*+(?:{_ITEM}(?:\s*+,\s*+|\s++|\Z))*+")
_OPENING = r"(?:(?:array|tensor|list|c)\(\[?|[\[({]{1,2})"
_STRINGS = re.compile(rf"{_OPENING}\s*+{_STRING}(?:[\s,;]++['\"]|\s*+\]\Z)")


def holds_strings(text: str) -> bool:
    """Whether this begins as a list of quoted texts does, in any kind of brackets."""
    return bool(_STRINGS.match(text.strip()))


def is_list(text: str) -> bool:
    """Whether a cell seems to be meant as a list. A token such as `[MASK]` does not, and nor does `(a)`."""
    text = text.strip()
    in_brackets = text.startswith("[") and text.endswith("]") and not re.fullmatch(r"\[/?[A-Z_]+\]", text)
    return in_brackets or holds_strings(text)


def items_of(text: str) -> list[str] | None:
    """The items of a cell that `is_list`, or None if they cannot be told apart.

    Python cannot be given the whole: it reads NumPy's `['is' 'was']` as `['iswas']`.
    """
    text = text.strip()
    if text[0] + text[-1] not in ("[]", "()", "{}") or not _ITEMS.fullmatch(text[1:-1]):
        return None
    try:
        return [_unquoted(item) for item in re.findall(rf"(?:np\.\w+\()?({_VALUE})", text)]
    except (SyntaxError, ValueError):
        return None


def _unquoted(item: str) -> str:
    if item[0] not in "'\"":
        return item
    with suppress(ValueError):  # JSON first: it writes an emoji as two escapes, which Python keeps apart.
        return json.loads(item)
    return ast.literal_eval(item)

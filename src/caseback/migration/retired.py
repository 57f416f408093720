"""The claims of earlier releases that are gone, and the keys of a plan that no longer mean anything.

An id is never used again for another question, so these hold for a plan of any format.
"""

from fnmatch import fnmatchcase

# By retired claim, those that ask its question today. A claim that became a prefix is not retired.
CLAIMS: dict[str, tuple[str, ...]] = {}

# By the keys that lead to it, where * stands for any name, what took its place.
KEYS: dict[tuple[str, ...], str] = {}


def successors(id: str) -> list[str]:
    """The claims that took the place of `id`, if it was retired."""
    for old, new in CLAIMS.items():
        start, marked, _ = old.partition("{}")
        if id == old or (marked and fnmatchcase(id, f"{start}*")):
            return [successor.replace("{}", id.removeprefix(start)) for successor in new]
    return []

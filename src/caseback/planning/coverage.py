"""The code and data that a user's functions use."""

import inspect
from collections.abc import Callable

from caseback.claims.plan import Code


def covering(*functions: Callable) -> Code:
    """The source of these functions."""
    return Code(sources={function.__qualname__: inspect.getsource(function) for function in functions})

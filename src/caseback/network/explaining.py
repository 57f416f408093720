"""Turning the failures of transformers and the hub into one line, with a cause and a remedy."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
import transformers
from huggingface_hub.errors import GatedRepoError

from caseback.errors import CasebackError, first_line


@contextmanager
def explained(cause: str, remedy: str) -> Iterator[None]:
    """Raise any failure in the block as a CasebackError. `remedy` is for those that have no surer one."""
    try:
        with quiet():
            yield
    except CasebackError:
        raise
    except Exception as error:  # The hub client, safetensors and torch share no narrower base.
        raise CasebackError(f"{cause}: {_diagnosis(error, remedy)}") from error


def _diagnosis(error: Exception, remedy: str) -> str:
    causes: list[BaseException] = [error]
    while earlier := causes[-1].__cause__:
        causes.append(earlier)
    if any(isinstance(cause, GatedRepoError) for cause in causes):
        return (
            "its repository is gated. Ask for access on the model's page on the hub, and log in with "
            "`hf auth login` or by setting HF_TOKEN."
        )
    if isinstance(error, ImportError):
        remedy = "Install the package that it needs."
    elif isinstance(error, MemoryError | torch.OutOfMemoryError):
        remedy = "Free some memory, or give a smaller dtype or another device."
    return f"{first_line(error).rstrip('.')}. {remedy}"


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back transformers' warnings, which would bury the one line that names the cause."""
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    hook = transformers.logging.set_tqdm_hook(_bar_on_terminal_only)
    try:
        yield
    finally:
        transformers.logging.set_verbosity(verbosity)
        transformers.logging.set_tqdm_hook(hook)


def _bar_on_terminal_only(factory: Callable, args: tuple, options: dict) -> object:
    return factory(*args, **options | {"disable": options.get("disable") or None, "leave": False})

"""The errors that are meant for users."""


class CasebackError(Exception):
    """Something that the user can mend. The message gives the cause and the remedy."""


class UnsupportedError(CasebackError):
    """The model lacks the part that was asked for, or the self-check could not prove it."""


class NotFiniteError(CasebackError):
    """The model produced an infinity or a NaN."""


def first_line(error: BaseException) -> str:
    """Another library's error, short enough to quote in a one-line message."""
    lines = str(error).strip().splitlines()
    return lines[0] if lines else type(error).__name__

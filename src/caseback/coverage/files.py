"""The files that code names. They count by their content, and not by where they are."""

import hashlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from caseback.hashing import digest

_PATH = re.compile(r"\w[/\\]|\.[A-Za-z]\w{0,11}$")  # A plain word may be a file's name by chance.
_DATA = re.compile(r"\.(txt|[ct]sv|jsonl?|toml|ya?ml|np[yz]|pth?|pkl|safetensors|parquet|xlsx|nc|h5)$")
READING = re.compile(r"open|read_\w+|load|load_\w+|loadtxt|genfromtxt|from_?file|from_pretrained|r?glob")
_LONGEST_PATH, _LARGEST_TEXT = 1000, 1 << 26


class Files:
    """A relative path is looked for in the working folder, beside the code, and in folders that it names."""

    def __init__(self, beside: Path | None) -> None:
        self._beside = beside
        self._folders = [Path(), *filter(None, [beside])]
        self.found_any = False

    def content(self, path: str | os.PathLike) -> list[str]:
        """The hashes of the files that `path` may name, which are nearly always one or none."""
        hashes = sorted({_hash(file) for file in self._places(path) if os.path.isfile(file)})  # noqa: PTH113
        self.found_any |= bool(hashes)
        return hashes

    def folder(self, path: str | os.PathLike) -> str | None:
        """If `path` is a folder, a name for it that does not say where the project is."""
        folders = [place for place in self._places(path) if os.path.isdir(place)]  # noqa: PTH112
        self._folders += [folder for folder in folders if folder not in self._folders]
        if not folders or not Path(path).is_absolute():
            return Path(path).as_posix() if folders else None
        whole = folders[0].resolve()
        home = (self._beside or Path()).resolve()
        is_near = whole.is_relative_to(home.parent) or home.is_relative_to(whole)
        return Path(os.path.relpath(whole, home)).as_posix() if is_near else whole.name

    def _places(self, path: str | os.PathLike) -> Iterable[Path]:
        text = os.path.expanduser(os.fsdecode(path))  # noqa: PTH111 (pathlib's raises on `~$a.xlsx`)
        if not 0 < len(text) < _LONGEST_PATH:
            return ()
        # After a folder in an f-string, a name starts with a slash.
        tails = dict.fromkeys([text, text.lstrip("/")])
        return {(folder / tail).absolute(): None for tail in tails for folder in self._folders}


def may_be_path(text: str) -> bool:
    """Whether it has a suffix or a folder."""
    return len(text) < _LONGEST_PATH and bool(_PATH.search(text))


def names_data(text: str) -> bool:
    """Whether it ends as the name of a file of data does."""
    return bool(_DATA.search(text))


def shown(text: str) -> str:
    """Of an absolute path, only the last part."""
    return Path(text).name if Path(text).is_absolute() else text


def _hash(file: Path) -> str:
    if file.stat().st_size > _LARGEST_TEXT:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()
    content = file.read_bytes()
    return digest(content if b"\0" in content else content.replace(b"\r\n", b"\n"))

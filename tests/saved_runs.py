"""The run folders and plans that each format saved."""

import tarfile
from pathlib import Path


def unpack(format, folder, kind="format"):
    """`format` has every study and no page. `with-page` has two, on distilgpt2, and the manual's plug-in."""
    with tarfile.open(Path(__file__).with_name("fixtures") / f"{kind}-{format}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder

"""The run folders and plans that each format saved."""

import tarfile
from pathlib import Path


def unpack(format, folder):
    with tarfile.open(Path(__file__).with_name("fixtures") / f"format-{format}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder

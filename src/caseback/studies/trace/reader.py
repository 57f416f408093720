"""A user's file of pairs, as the one task of a run. See docs/your-pairs.md."""

import re
from collections.abc import Mapping
from pathlib import Path

from caseback.claims.plan import LeftOut
from caseback.inputs.files import FileStimuli
from caseback.tasks.files import read_task


def read_pairs(path: Path, columns: Mapping[str, object] | None = None) -> FileStimuli:
    """A task that is named after the file. A row that repeats another is left out: it is no new evidence."""
    task, places, left_out = read_task(path, columns, "trace.columns")
    first_places: dict[str, str] = {}
    pairs = []
    for place, pair in zip(places, task.pairs, strict=True):
        if (first := first_places.setdefault(repr(pair), place)) == place:
            pairs.append(pair)
        else:
            left_out.append(LeftOut(row=place, content=str(pair), reason=f"It repeats {first}."))
    name = re.sub(r"[^\w-]+", "_", path.stem).strip("_-")[:40] or "pairs"
    written = task.model_copy(update={"pairs": pairs}).model_dump(exclude_defaults=True)
    return FileStimuli({"tasks": {name: written}}, left_out)

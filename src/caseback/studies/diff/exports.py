"""The direction, as a file that `caseback.load_direction` reads."""

from caseback.studies.diff.tables import Tables
from caseback.studies.exports import File
from caseback.studies.study import Analysis


def exports(analysis: Analysis[Tables]) -> dict[str, File]:
    """It is [depth, width], and is stamped with the base's weights."""
    found = analysis.tables.found
    refusal = None if "direction_file" in found else "This run found no direction. Its page says why."
    return {"diff.direction": File("safetensors", lambda: found.direction_file.values.tobytes(), refusal)}

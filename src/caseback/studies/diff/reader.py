"""A user's file of prompts, as the study's sample."""

from pathlib import Path

from caseback.hashing import digest_json
from caseback.inputs.examples import read_examples
from caseback.inputs.files import FileStimuli

MOST_KEPT = 1000  # A run's plan holds its stimuli, and a training set may be very large.


def read_prompts(path: Path) -> FileStimuli:
    """Examples in an order that rests on their content alone, since files are often sorted by topic."""
    examples = [example.model_dump(exclude_defaults=True) for example in read_examples(path)]
    examples.sort(key=lambda example: digest_json(example | {"place": ""}))
    return FileStimuli({"sample": {"examples": examples[:MOST_KEPT], "rows": len(examples)}})

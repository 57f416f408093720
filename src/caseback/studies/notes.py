"""What a study may tell the page beyond its findings. See docs/writing-a-study.md.

A study's optional module `notes` has a function `notes(setup, analysis, findings)` that returns `Notes`.
Nothing here is saved or changes a verdict.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import pandas as pd


@dataclass(frozen=True)
class Landmark:
    """A place to mark on the picture of the model's stack. It links to its `claim`, and shows the verdict.

    `at` lists blocks or depths, as `axis` says. `heads` are (block, head), and `mlps` are blocks; these are
    lit in the picture, and their blocks need not be repeated in `at`. `label` is a few words, with no place.
    `only_tested` says that the study looked there alone, so the same may hold elsewhere.
    """

    claim: str
    label: str
    at: Sequence[int] = ()
    axis: Literal["block", "depth"] = "block"
    heads: Sequence[tuple[int, int]] = ()
    mlps: Sequence[int] = ()
    only_tested: bool = False


@dataclass(frozen=True)
class Example:
    """A prompt of the run, what the model said to it, and the right answer if there is one."""

    prompt: str
    said: str
    wanted: str | None = None


@dataclass(frozen=True)
class Notes:
    """Each mapping is keyed by claim.

    `cannot` completes "The model cannot …", as in "add days", for a task that the model was asked and failed.
    `examples` show why a claim is untestable. `prompts` has a row for each item behind a claim's numbers: a
    column `text`, then that item's own results under headings in plain words. `opening` answers the user's
    question in a few sentences, above the page's main findings.
    """

    landmarks: Sequence[Landmark] = ()
    cannot: Mapping[str, str] = field(default_factory=dict)
    examples: Mapping[str, Example] = field(default_factory=dict)
    prompts: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    opening: Mapping[str, str] = field(default_factory=dict)

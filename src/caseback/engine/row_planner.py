"""Plans batches of plain rows, for the batched executor. It knows nothing of torch or of weights.

Each sequence, edited or not, is a row of its own. The tokens with which every row of a batch begins, before
anything is edited or read, are left out of the rows: the model's own cache stands for them.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from caseback.engine.planner import NONE, READS_PER_TOKEN, Batch, Touch, Tree, read_size
from caseback.trials import Pattern, Trial

# Running a prefix by itself reads every weight once more, which takes about as long as this many tokens.
FEWEST_SPARED = 48
CACHED_PER_TOKEN = 64  # Each row gets a copy of one block's cache, so that counts towards a batch's size too.


def plan_rows(trials: Iterable[Trial], depth: int, batch_tokens: int, cached: bool) -> Iterator[Batch]:
    """Batches of consecutive trials, made lazily. They leave out a prefix only if it can be `cached`."""
    group = _Group()
    for trial in trials:
        prefix = _untouched(trial) if cached else ()
        if group.trials and group.load_with(trial, prefix) > batch_tokens:
            batch, group = group.batch(depth), _Group()
            yield batch
        group.add(trial, prefix)
    if group.trials:
        yield group.batch(depth)


def _untouched(trial: Trial) -> tuple[int, ...]:
    """The tokens that come before all that `trial` edits or reads, and with which its donors begin too."""
    if any(isinstance(read, Pattern) for read in trial.reads):  # A cache may have let go of the first keys.
        return ()
    used = [trial.locate(item.positions) for item in (*trial.reads, *trial.edits)]
    prefix = trial.ids[: min(min(positions, default=0) for positions in used)]
    for donor in filter(None, map(trial.donor, trial.edits)):
        prefix = _common(prefix, donor.ids[: min(donor.positions, default=0)])
    return prefix


def _common(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
    shortest = min(len(first), len(second))
    if first[:shortest] == second[:shortest]:
        return first[:shortest]
    return first[: next(index for index in range(shortest) if first[index] != second[index])]


def _sequences(trial: Trial) -> set[tuple[int, ...]]:
    return {trial.ids, *(donor.ids for donor in map(trial.donor, trial.edits) if donor)}


@dataclass
class _Group:
    """The trials of the next batch, and the size of its rows."""

    trials: list[Trial] = field(default_factory=list)
    prefix: tuple[int, ...] = ()
    unedited: set[tuple[int, ...]] = field(default_factory=set)  # Equal sequences share their row.
    edited: int = 0
    longest: int = 0
    read: float = 0

    def add(self, trial: Trial, prefix: tuple[int, ...]) -> None:
        self.prefix = _common(self.prefix, prefix) if self.trials else prefix
        self.trials.append(trial)
        self.unedited |= _sequences(trial)
        self.edited += bool(trial.edits)
        self.longest = max(self.longest, *map(len, _sequences(trial)))
        self.read += sum(read_size(trial, read, len(trial.locate(read.positions))) for read in trial.reads)

    def load_with(self, trial: Trial, prefix: tuple[int, ...]) -> float:
        """In tokens, once `trial` is added. Padding counts, so one long prompt cannot swell short ones."""
        sequences, skipped = _sequences(trial), len(_common(self.prefix, prefix))
        # An edited row joins half way up on average.
        rows = len(self.unedited) + len(sequences - self.unedited) + (self.edited + bool(trial.edits)) / 2
        width = max(self.longest, *map(len, sequences)) - skipped + skipped / CACHED_PER_TOKEN
        return max(rows * width, self.read / READS_PER_TOKEN)

    def batch(self, depth: int) -> Batch:
        spared = (len(self.unedited) + self.edited - 1) * len(self.prefix)
        rows = _Rows(depth, prefix=self.prefix if spared >= FEWEST_SPARED else ())
        for trial in self.trials:
            rows.add(trial)
        return rows.batch()


class _Rows(Tree):
    """A tree with no branches. The prefix has no nodes."""

    def node(self, key: tuple, path: list[int], token: int, twin: int = NONE, start: int = 0) -> int:
        return super().node((len(self.token),), path, token, twin, start)

    def shared(self, prefix: list[int], touches: dict[int, list[Touch]], start: int) -> list[int]:
        return prefix[: len(self.prefix)]

"""Decoding under edits, many texts at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from caseback.engine import checks
from caseback.engine.dispatch import HALVED, Engine, is_out_of_memory
from caseback.engine.lanes import Lanes
from caseback.engine.values import finite, given_rows, highest
from caseback.errors import CasebackError
from caseback.network import activated, borrowing, memory
from caseback.trials import Edit, Logits, Prompt, Site, Trial
from caseback.trials.score import Ids
from caseback.trials.standing import run_under, with_standing, with_values

Choice = Callable[[np.ndarray], int]  # of the next token, from the logits [vocabulary]
Track = Callable[[range], Iterable[int]]  # shows the progress of a batch's steps
# Which texts can go through a model's cache together: any, those of equal length, one alone, or none.
Caching = Literal["padded", "equal", "alone", "none"]
TOKENS_PER_TEXT = 8  # A text's logits take as much room as this many of a batch's tokens.
TOKENS_PER_PASS = 16  # Reading every weight once more takes about as long as this many tokens.
STATES_IN_FLIGHT = 24  # for each token of a prompt, while it goes through a block


class Draft(NamedTuple):
    """A text that is to be written. An edit reaches its new tokens if its positions are an open slice."""

    prompt: Prompt
    edits: Sequence[Edit] = ()
    sampler: Callable[[], Choice] | None = None  # makes a fresh one for each attempt; None is greedy
    is_over: Callable[[Ids], bool] = lambda new: False


def decoded(
    engine: Engine,
    drafts: Sequence[Draft],
    count: int,
    caching: Caching,
    standing: Sequence[Edit] = (),
    track: Track = iter,
) -> Iterator[tuple[int, Ids]]:
    """Each draft's index, with the ids of at most `count` new tokens. They come a batch at a time."""
    writer = _Writer(engine, drafts, _wholes(engine, drafts, count, standing), count, caching, track)
    for texts in writer.batches():
        yield from writer.written(texts).items()


def _wholes(engine: Engine, drafts: Sequence[Draft], count: int, standing: Sequence[Edit]) -> list[Trial]:
    """The new tokens are not known yet, and only their number matters to where the edits fall."""
    wholes = [Trial(draft.prompt, [Logits()], draft.edits, (0,) * (count - 1)) for draft in drafts]
    for whole in wholes:
        for edit in checks.checked(engine.network, with_standing(whole, standing)).edits:
            if max(whole.locate(edit.positions)) >= len(whole.prompt.ids):
                _check_onward(edit, is_under_others=bool(standing) and edit not in standing, whole=whole)
    settled = with_values(partial(run_under, engine.run, standing), wholes, in_prompt=True)
    return list(
        with_values(engine.run, (with_standing(whole, standing) for whole in settled), in_prompt=True)
    )


def _check_onward(edit: Edit, is_under_others: bool, whole: Trial) -> None:
    if (rows := given_rows(edit)) is not None and rows.ndim == 2 and len(rows) > 1:
        raise CasebackError("An edit that reaches new tokens must be the same at each. Give one vector.")
    if is_under_others and whole.donor(edit):
        raise CasebackError(
            f"A {type(edit).__name__} cannot reach new tokens while other edits are in force. Keep it to "
            "the prompt's positions, or give all of the edits to the plain model."
        )


@dataclass(frozen=True)
class _Writer:
    """Writes `drafts`, which it knows by their indices."""

    engine: Engine
    drafts: Sequence[Draft]
    wholes: list[Trial]
    count: int
    caching: Caching
    track: Track

    def batches(self) -> Iterator[list[int]]:
        """Shortest first. A prompt's texts stay together, so that they can share its work."""
        batch: list[int] = []
        room = self._room()
        for text in sorted(range(len(self.wholes)), key=lambda t: (self._length(t), self.wholes[t].ids)):
            if batch and not self._joins(batch, text, room):
                yield batch
                batch = []
            batch.append(text)
        yield batch

    def written(self, texts: list[int]) -> dict[int, Ids]:
        """If memory runs out, each half of the batch is written by itself."""
        try:
            return self._write(texts)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
            if len(texts) == 1:
                raise CasebackError(
                    f"One text of {len(self.wholes[texts[0]].ids):,} tokens does not fit in memory beside "
                    "the model. Free some, ask for fewer tokens, or load the model in bfloat16."
                ) from error
        self.engine.fallbacks.note(HALVED)
        return self.written(texts[: len(texts) // 2]) | self.written(texts[len(texts) // 2 :])

    def _length(self, text: int) -> int:
        return len(self.wholes[text].prompt.ids)

    def _is_cached(self, text: int) -> bool:
        """A cache cannot serve an edit that follows another run, nor positions that longrope would move."""
        whole, stable = self.wholes[text], self.engine.network.stable_length
        is_stable = stable is None or len(whole.ids) < stable
        return self.caching != "none" and is_stable and not any(map(whole.donor, whole.edits))

    def _room(self) -> float:
        """For how many tokens, with their cache, a quarter of the free memory is enough."""
        network = self.engine.network
        state = network.width(Site("state", 0)) * network.dtype.itemsize
        return memory.free_beside(network.module) / 4 / (state * (2 * network.depth + STATES_IN_FLIGHT))

    def _joins(self, batch: list[int], text: int, room: float) -> bool:
        engine, longest = self.engine, len(self.wholes[text].ids)
        is_full = len(batch) >= engine.tuning.batch_tokens // TOKENS_PER_TEXT
        if is_full or self.caching == "alone" or engine.executor == "reference":
            return False
        if not self._is_cached(batch[0]) or not self._is_cached(text):
            return self._is_cached(batch[0]) == self._is_cached(text)
        prompts = len({self.wholes[other].prompt.ids for other in batch})
        padding = prompts * (self._length(text) - self._length(batch[-1]))
        # Some models scale attention by a token's index in its row, which padding would move.
        pads = self.caching == "padded" and longest <= (engine.network.longest_row or longest)
        return padding <= pads * TOKENS_PER_PASS * self.count and (len(batch) + 1) * longest <= room

    @borrowing.borrowing
    def _write(self, texts: list[int]) -> dict[int, Ids]:
        drafts, wholes = [self.drafts[text] for text in texts], [self.wholes[text] for text in texts]
        step: Callable[[Mapping[int, Ids]], tuple[Tensor, Mapping[int, int]]]
        if self._is_cached(texts[0]):
            step = Lanes(self.engine, wholes).logits
        else:
            step = partial(_from_scratch, self.engine, wholes)
        samplers = [draft.sampler and draft.sampler() for draft in drafts]
        written: dict[int, Ids] = dict.fromkeys(range(len(texts)), ())
        unfinished = list(written)
        for _ in self.track(range(self.count)):
            logits, rows = step({index: written[index] for index in unfinished})
            best, likeliest = highest(logits, 1)
            finite(best, "the output")
            greedy, logits = likeliest[:, 0].tolist(), logits.cpu() if any(samplers) else logits
            for index in unfinished:
                sampler, row = samplers[index], rows[index]
                written[index] += (sampler(logits[row].numpy()) if sampler else greedy[row],)
            unfinished = [index for index in unfinished if not drafts[index].is_over(written[index])]
            if not unfinished:
                break
        return {texts[index]: new for index, new in written.items()}


@borrowing.borrowing
def _from_scratch(
    engine: Engine, wholes: list[Trial], written: Mapping[int, Ids]
) -> tuple[Tensor, Mapping[int, int]]:
    """As `Lanes.logits`, by running each text whole."""
    trials = [_so_far(wholes[text], new) for text, new in written.items()]
    if len(trials) == 1:
        activated.invoke_by(
            engine.network.module, [trials[0].ids], [trials[0].prompt.ids], len(trials[0].ids)
        )
    logits = np.concatenate([logits for (logits,) in engine.run(trials)])
    return torch.from_numpy(logits), {text: row for row, text in enumerate(written)}


def _so_far(whole: Trial, new: Ids) -> Trial:
    length, edits = len(whole.prompt.ids) + len(new), []
    for edit in whole.edits:
        positions = whole.locate(edit.positions)
        if reached := [position for position in positions if position < length]:
            edits.append(edit if reached == positions else replace(edit, positions=reached))
    return Trial(whole.prompt, [Logits(None, length - 1)], edits, new)

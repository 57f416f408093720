"""Many texts at once through the model's own cache, padded on the left.

Texts that have had the same tokens and edits so far share a *lane*, which is one row of the cache. So a
prompt is run once for all of its doses, controls and samples, and a lane forks only where they part.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from caseback.engine import kernels, tuning
from caseback.engine.dispatch import Engine
from caseback.engine.row_planner import FEWEST_SPARED
from caseback.engine.values import edited
from caseback.network import activated, borrowing, hooks
from caseback.trials import Edit, Site, Trial
from caseback.trials.score import Ids

FEWEST_TUNED = 64  # tokens in a pass, from which the kernel that was chosen on whole batches is used


class _Touch(NamedTuple):
    """An edit at one token of a pass."""

    turn: int  # A text's edits apply in order.
    edit: Edit
    column: int
    rank: int  # which of the edit's positions that token is at


class _Lane(NamedTuple):
    """All that a row of one pass depends on."""

    parent: int
    padding: int
    ids: Ids
    touches: tuple[_Touch, ...]


class Lanes:
    """Runs the prompts of `wholes`, and then their new tokens. Call it from within a borrowing function."""

    def __init__(self, engine: Engine, wholes: Sequence[Trial]) -> None:
        self.network = network = engine.network
        self.wholes, self.progress = wholes, engine.progress
        self.kernels = tuning.for_few_rows(network), engine.tuning.kernel
        self.width = max(len(whole.prompt.ids) for whole in wholes)
        self.ranks = [
            [{position: rank for rank, position in enumerate(whole.locate(e.positions))} for e in whole.edits]
            for whole in wholes
        ]
        self.cache: dict[str, Any] = {}
        self.lane_of = dict.fromkeys(range(len(wholes)), 0)
        self.rows = self.cached = 0  # the cache's shape: lanes, and tokens with their padding
        network.evaluate()
        network.read_out()
        if hooks.has_foreign(network.module):  # A caller's hooks expect the model as it is.
            self.kernels = "stock", "stock"
        else:
            network.fuse()
            borrowing.before(network.unembedding, lambda _, args, kwargs: ((args[0][:, -1:],), kwargs))

    def logits(self, written: Mapping[int, Ids]) -> tuple[Tensor, Mapping[int, int]]:
        """[lane, vocabulary] after each text that is still being `written`, and the lane of each."""
        if not self.cached:
            # Steering begins at a prompt's last token, so what comes before that may be worth a pass.
            stems, wholes = (len(set(self._lanes(written, end))) for end in (self.width - 1, self.width))
            if (wholes - stems) * (self.width - 1) >= FEWEST_SPARED:
                self._run(written, self.width - 1)
        end = self.width + len(next(iter(written.values())))
        return self._run(written, end), self.lane_of

    def _lanes(self, written: Mapping[int, Ids], end: int) -> list[_Lane]:
        """Each text's part in a pass over the columns from those that are cached to `end`."""
        lanes = []
        for text, new in written.items():
            whole = self.wholes[text]
            padding, ids = self.width - len(whole.prompt.ids), whole.prompt.ids + new
            positions = range(self.cached - padding, end - padding)
            touches = tuple(
                _Touch(turn, edit, column, ranks[position])
                for turn, (edit, ranks) in enumerate(zip(whole.edits, self.ranks[text], strict=True))
                for column, position in enumerate(positions)
                if position in ranks
            )
            tokens = tuple(ids[max(position, 0)] for position in positions)
            lanes.append(_Lane(self.lane_of[text], padding, tokens, touches))
        return lanes

    @borrowing.restoring
    def _run(self, written: Mapping[int, Ids], end: int) -> Tensor:
        network, of_texts = self.network, self._lanes(written, end)
        rows = {lane: row for row, lane in enumerate(dict.fromkeys(of_texts))}
        if (parents := [lane.parent for lane in rows]) != list(range(self.rows)):
            for cache in self.cache.values():
                cache.reorder_cache(network.row(parents)[0])
        self._tap(list(rows))
        ids = torch.tensor([lane.ids for lane in rows], device=network.device)
        for_few, for_many = self.kernels
        if ids.numel() > 1:
            kernels.use(for_many if ids.numel() >= FEWEST_TUNED and for_many != "stock" else for_few)
        if len(self.wholes) == 1:
            activated.invoke_by(network.module, [of_texts[0].ids], [self.wholes[0].prompt.ids], end)
        padding = self._padding([lane.padding for lane in rows], end)
        output = network.module(input_ids=ids, use_cache=True, **padding, **self.cache, **hooks.PLAIN_OUTPUT)
        self.cache = {key: output[key] for key in output if key == "past_key_values" or "cache" in key}
        self.progress(sum(max(end - max(self.cached, lane.padding), 0) for lane in rows))
        self.lane_of = {text: rows[lane] for text, lane in zip(written, of_texts, strict=True)}
        self.rows, self.cached = len(rows), end
        return output.logits[:, -1].float()

    def _padding(self, paddings: list[int], end: int) -> dict[str, Tensor]:
        """What tells the model of padding, if there is any."""
        if not any(paddings):
            return {}
        positions = self.network.row(range(end)) - self.network.row(paddings).T
        return {"attention_mask": (positions >= 0).long(), "position_ids": positions[:, self.cached :].relu()}

    def _tap(self, lanes: list[_Lane]) -> None:
        """Make each edit once for all the tokens that it touches."""
        reached: dict[Site, dict[tuple[int, Edit], dict[int, int]]] = defaultdict(lambda: defaultdict(dict))
        for row, lane in enumerate(lanes):
            for turn, edit, column, rank in lane.touches:
                reached[edit.site.whole][turn, edit][row * len(lane.ids) + column] = rank

        def visit(site: Site, values: Tensor) -> None:
            for (_, edit), ranks in sorted(reached[site].items(), key=lambda item: item[0][0]):
                place = self.network.cells(list(ranks), edit.site)
                values[place] = edited(edit, values[place], None, list(ranks.values()))

        for site in reached:
            self.network.tap(site, partial(visit, site))

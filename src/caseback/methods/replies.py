"""Patching, mapped by the token of a whole reply."""

from collections.abc import Iterable, Iterator

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.methods.odds import titled
from caseback.methods.pairs import Aligned, Pairs, aligned
from caseback.methods.sweeps import gap
from caseback.model import arguments
from caseback.model.model import Model
from caseback.model.ready import ready
from caseback.network import sites
from caseback.trials import Activation, Add, Edit, LogProb, Patch, Positions, Prompt, Site, Trial
from caseback.trials.standing import continued


def patch_reply(
    model: Model,
    pairs: Pairs,
    site: str = "state",
    *,
    position: Positions | None = None,
    blocks: int | Iterable[int] | None = None,
    control: int = 0,
    seed: int = 0,
) -> xr.Dataset:
    """[pair, block, position]: what a patch does for each token of the source's answer, which is the reply.

    The reply follows both prompts, and the result's axis `position` counts its tokens. `site` is "state" (a
    block's output), "attention" or "mlp". By default each token gets a patch of its own, where it is
    predicted. Given a `position` of the prompt, such as "user", one patch there serves the whole reply.

    `source` and `target` [pair, position] are each token's log-probability after the two prompts, and
    `effect` is its rise in the patched target, in nats. `recovery` is that as a share of the whole reply's
    gap, so it can be summed over tokens. `control` [pair, draw, block, position] is the effect of so many
    random pushes, each as long as the patch's. Positions that a pair's reply lacks are NaN.
    """
    ready(model)
    kind = sites.KINDS[arguments.site(site, ["state", *sites.writes()], "patch by token")]
    offset = int(kind.axis == "depth")  # A block's output is the depth after it.
    present = [level - offset for level in model.network.require(site) if level >= offset]
    swept, draws = arguments.levels(blocks, present), arguments.whole(control, "control", 0)
    position = None if position is None else arguments.positions(position)
    rng, (given, matches) = np.random.default_rng(arguments.whole(seed, "seed", 0)), aligned(model, pairs)
    replies = [_Reply(match, position, [Site(site, block + offset) for block in swept]) for match in matches]
    longest = max(len(reply.ids) for reply in replies)
    ends = np.full((2, len(replies), longest), np.nan)
    patched = np.full((len(replies), 1 + draws, len(swept), longest), np.nan)
    tokens = np.full((len(replies), longest), "", dtype=object)
    for pair, reply in enumerate(model.track(replies, "pairs")):
        length = len(reply.ids)
        ends[:, pair, :length], patched[pair, ..., :length] = reply.measured(model, draws, rng)
        tokens[pair, :length] = [model.tokens.label(token) for token in reply.ids]
    effects, by_token = patched - ends[1][:, None, None], ("pair", "position")
    result = xr.Dataset(
        {
            "effect": (("pair", "block", "position"), effects[:, 0]),
            "source": (by_token, ends[0]),
            "target": (by_token, ends[1]),
        },
        {
            "pair": list(map(str, given)),
            "block": swept,
            "position": range(longest),
            "token": (by_token, tokens),
        },
    )
    result["recovery"] = result.effect / gap(result[["source", "target"]].sum("position"))
    if draws:
        result["control"] = ("pair", "draw", "block", "position"), effects[:, 1:]
    result.position.attrs["long_name"] = "Token of the reply"
    where = "where each token is predicted" if position is None else f"at {position!r}"
    patching = f"patching each {'MLP' if site == 'mlp' else site} {where}"
    return titled(
        result,
        {
            "effect": f"Effect of {patching} (nats)",
            "recovery": f"Effect of {patching} (recovery)",
            "control": f"Effect of a random push {where} (nats)",
            "source": "Log-probability after the source (nats)",
            "target": "Log-probability after the target (nats)",
        },
    )


class _Reply:
    """A pair's reply, and its patches: where each is `filled` and `taken`, and the tokens that it serves."""

    def __init__(self, match: Aligned, position: Positions | None, places: list[Site]) -> None:
        if len(match.score.source) > 1:
            raise CasebackError("A reply is one text, and this pair's source has several answers. Give one.")
        self.match, self.places, self.ids = match, places, match.score.source[0]
        self.source = continued(match.source, self.ids[:-1])
        if position is None:
            last, partner = len(match.target.ids) - 1, len(match.source.ids) - 1
            self.filled, self.taken = (
                [end + step for step in range(len(self.ids))] for end in (last, partner)
            )
            self.parts = [slice(step, step + 1) for step in range(len(self.ids))]
            return
        self.filled = [place for place in match.target.locate(position) if place in match.counterpart]
        if not self.filled:
            raise CasebackError(
                f"Position {position} of {match.target.text!r} has no counterpart in {match.source.text!r}. "
                f"Use some of {list(match.counterpart)}."
            )
        self.taken, self.parts = [match.counterpart[place] for place in self.filled], [slice(None)]

    def measured(self, model: Model, draws: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Log-probabilities [side, token] with no patch, and [1 + draw, block, token] with each."""
        sides = (self.match.source, self.taken), (self.match.target, self.filled)
        plain = [
            Trial(
                prompt, [self._read(prompt), *(Activation(at, held) for at in self.places)], (), self.ids[:-1]
            )
            for prompt, held in sides
        ]
        (source, *given), (target, *replaced) = model.run(plain)
        lengths = np.linalg.norm(np.subtract(given, replaced), axis=-1, keepdims=True)
        trials = (
            Trial(self.match.target, [self._read(self.match.target, part)], [edit], self.ids[:-1])
            for part, edit in self._edits(lengths, given[0].shape[-1], draws, rng)
        )
        patched = np.concatenate([logprobs for (logprobs,) in model.run(trials)])
        return np.array([source, target]), patched.reshape(1 + draws, len(self.places), -1)

    def _read(self, prompt: Prompt, part: slice = slice(None)) -> LogProb:
        last = len(prompt.ids) - 1
        return LogProb(self.ids[part], range(last, last + len(self.ids))[part])

    def _edits(
        self, lengths: np.ndarray, width: int, draws: int, rng: np.random.Generator
    ) -> Iterator[tuple[slice, Edit]]:
        """The patches, and then each draw's pushes, whose `lengths` are [block, position, 1]."""
        for place in self.places:
            for part in self.parts:
                yield part, Patch(place, self.filled[part], self.source, self.taken[part])
        for _ in range(draws):
            for place, length in zip(self.places, lengths, strict=True):
                pushes = rng.normal(size=(len(length), width))
                pushes *= length / np.linalg.norm(pushes, axis=-1, keepdims=True)
                yield from ((part, Add(place, self.filled[part], pushes[part])) for part in self.parts)

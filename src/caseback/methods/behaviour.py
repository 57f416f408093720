"""How often generated texts show a behaviour while they are still fluent."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.maths import intervals
from caseback.maths.repeats import repeated_share
from caseback.methods.odds import titled
from caseback.methods.writing import Text
from caseback.model.model import Model
from caseback.trials import LogProb, Trial
from caseback.trials.values import plain

Scorer = Callable[[str], float]  # from a text to True or False, or to a probability
MOST_REPEATS, MOST_LOSS_RISE = 0.2, 2.0
_TITLES = {
    "score": "Score of each text",
    "loss": "Loss of each text under the unsteered model (nats a token)",
    "repeats": "Share of each text that repeats itself",
    "fluent": "Share of texts that are fluent",
    "behaviour": "Share of texts that are fluent and show the behaviour",
    "rate": "Share of texts that are fluent and show the behaviour",
    "low": "Low end of the rate's 95% interval",
    "high": "High end of the rate's 95% interval",
    "raw_rate": "Share of texts that show the behaviour, fluent or not",
    "fluency": "Share of texts that are fluent",
    "control": "Share of a control's texts that are fluent and show the behaviour",
    "control_rate": "Share of a control's texts that are fluent and show the behaviour",
}


@dataclass(frozen=True)
class Judge:
    """The user's `scorer`, and the limits within which a text is fluent."""

    scorer: Scorer
    most_repeats: float
    most_loss_rise: float

    def judged(self, model: Model, texts: xr.DataArray, unsteered: list[Text]) -> xr.Dataset:
        """As `generate` describes it, for `texts` [prompt, sample, ...], each of which is a `Text`."""
        losses = _losses(model, [*texts.values.flat, *unsteered])
        scores = {words: self._score(words) for words in dict.fromkeys(t.words for t in texts.values.flat)}
        usual = [losses[text] for text in unsteered if text.ids]
        most_loss = np.mean(usual) + self.most_loss_rise if usual else np.inf
        result = xr.Dataset(
            {
                "score": each(texts, lambda text: scores[text.words]),
                "loss": each(texts, lambda text: losses.get(text, np.nan)),
                "repeats": each(texts, lambda text: repeated_share(text.ids)),
            }
        )
        is_blank = each(texts, lambda text: not text.words.strip(), bool)
        result["fluent"] = (result.loss <= most_loss) & (result.repeats <= self.most_repeats) & ~is_blank
        # A prompt that is given twice has the same texts twice, which is no more evidence.
        firsts = {text.prompt.ids: row for row, text in enumerate(texts.values.reshape(len(texts), -1)[:, 0])}
        result = result.assign(_rates(result, sorted(firsts.values())))
        return titled(result, _TITLES).assign_attrs(
            most_loss=float(most_loss), most_repeats=self.most_repeats
        )

    def _score(self, words: str) -> float:
        value = plain(self.scorer(words))
        if not isinstance(value, Real) or not 0 <= float(value) <= 1:
            raise CasebackError(
                f"`score` gave {value!r:.60} for {words!r:.60}, and a rate needs True or False, or a "
                "probability. Compare your measure with a threshold."
            )
        return float(value)


def each(texts: xr.DataArray, measure: Callable[[Text], object], dtype: type = float) -> xr.DataArray:
    """`measure` of each of `texts`, in their shape."""
    return texts.copy(data=np.array(list(map(measure, texts.values.flat)), dtype).reshape(texts.shape))


def _losses(model: Model, texts: list[Text]) -> dict[Text, float]:
    """In nats a token, after the text's prompt. An empty text has none."""
    written = [text for text in dict.fromkeys(texts) if text.ids]
    trials = [Trial(text.prompt, [LogProb(text.ids, slice(-1, None))], (), text.ids[:-1]) for text in written]
    return {text: -float(read.mean()) for text, (read,) in zip(written, model.run(trials), strict=True)}


def _rates(by_text: xr.Dataset, distinct: list[int]) -> dict[str, xr.DataArray]:
    """By prompt, and over the `distinct` prompts."""
    by_text = by_text.assign(shown=by_text.score * by_text.fluent)
    own = by_text.isel(vector=0, drop=True) if "vector" in by_text.dims else by_text
    counted = own.isel(prompt=distinct)
    # One prompt's samples are alike, so prompts are the items unless there is only one.
    items = counted.shown.mean("sample") if len(distinct) > 1 else counted.shown.isel(prompt=0, drop=True)
    means = counted.mean(["prompt", "sample"])
    low, high = np.apply_along_axis(lambda rates: intervals.proportion(rates).interval, 0, items.values)
    rates = {
        "behaviour": own.shown.mean("sample"),
        "rate": means.shown,
        "low": means.shown.copy(data=low),
        "high": means.shown.copy(data=high),
        "raw_rate": means.score,
        "fluency": means.fluent,
    }
    if "vector" not in by_text.dims:
        return rates
    others = by_text.shown.isel(vector=slice(1, None)).mean("sample").rename(vector="draw")
    others = others.assign_coords(draw=range(others.sizes["draw"]))
    return rates | {"control": others, "control_rate": others.isel(prompt=distinct).mean("prompt")}

"""Is a dictionary any good? How it reconstructs ordinary text, and whether its features carry a task."""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import xarray as xr

from caseback.errors import CasebackError
from caseback.inputs.text import DEFAULT_TEXT
from caseback.methods.corpus import Corpus, windows
from caseback.methods.features import carrying, rivals
from caseback.methods.pairs import Pairs
from caseback.methods.scored import AFTER_FIRST, predicting
from caseback.methods.sweeps import run_jobs
from caseback.model import arguments
from caseback.model.encoding import check_features
from caseback.model.model import Model
from caseback.model.ready import ready
from caseback.sparse.features import Features
from caseback.trials import Add, Positions, Prompt, Result, Trial

_TITLES = {
    "active": "Features that are active at a token",
    "explained": "Share of the variance that is explained",
    "loss_recovered": "Share of the loss that is recovered",
    "loss": "Loss with the site reconstructed (nats)",
    "frequency": "Share of the tokens at which a feature is active",
}


def audit_features(
    model: Model,
    features: Features,
    pairs: Pairs | None = None,
    *,
    held_out: Pairs | None = None,
    position: Positions | None = None,
    sizes: int | Iterable[int] = carrying.SIZES,
    text: Corpus = DEFAULT_TEXT,
    tokens: int = 4_000,
    window: int = 128,
    seed: int = 0,
) -> xr.Dataset:
    """Measure a dictionary beside its rivals: on about so many `tokens` of `text`, and on a task's `pairs`.

    On text, each `dictionary` is the features, as many principal components as there are features active at a
    token, or a random dictionary of the same size and sparsity. The rivals are fitted to every other
    `window`, and all are measured on the rest, without each window's first token.

    - [dictionary]: how many are `active` at a token; the share of the variance `explained`; and
      `loss_recovered`, which is 1 at the model's own loss and 0 at its loss with the site set to zero.
    - `loss` [dictionary, window], beside `intact_loss` and `zeroed_loss` [window], in nats.
    - `frequency` [feature] is the share of tokens at which each is active. The share `dead` never is.

    The `pairs` are dealt into two halves with no prompt in common, unless you give the `held_out` ones. Each
    `basis` ranks its units by their attribution on one half. Its best, as many as each of `sizes`, are then
    patched together on the other, at `position` or else at every one. The bases are the features, neurons,
    principal components, the directions of a probe of the pairs' answers, and the random dictionary. Neurons
    are the MLP's for a dictionary of an MLP, and otherwise the site's own coordinates.

    - `carried` [basis, size, pair] is how much nearer the patched score is to the source's, as a share of the
      mean gap. To overshoot counts against a basis. `whole_site` and `all_features` [pair] are the same, with
      everything patched. `chosen` [rank] lists the best features.
    - `verdict` [rival] says whether the features are "better" or "worse" in the mean over `sizes`, or that it
      is "unclear". It is a two-sided sign-flip test at 5%, with its `p` and its mean `advantage`. Pairs that
      share a prompt are one `group`, which counts once.
    """
    ready(model)
    if not isinstance(features, Features):
        raise CasebackError(f"An audit needs what caseback.load_features returns, not {features!r:.60}.")
    check_features(model, features)
    rng = np.random.default_rng(arguments.whole(seed, "seed", 0))
    if pairs is None and (held_out is not None or position is not None):
        raise CasebackError("`held_out` and `position` are for a task. Give its `pairs` too.")
    task = None if pairs is None else carrying.task(model, features, pairs, held_out, position, sizes, rng)
    prompts = list(windows(model, text, window, arguments.whole(tokens, "tokens", 1)))
    if len(prompts) < 2:
        raise CasebackError("An audit needs two windows of text. Give more, or a shorter `window`.")
    values, active = _fitting_sample(model, features, prompts[::2])
    axes, origin = rivals.principal_axes(values), values.mean(0)
    random = rivals.random_dictionary(features, values, active, rng)
    dictionaries = {
        "features": features,
        "principal components": rivals.subspace(features, axes[:, :active], origin),
        "random dictionary": random,
    }
    result = _on_text(model, dictionaries, prompts[1::2])
    if task is None:
        return result
    on_task = carrying.compared(model, features, task, rivals.subspace(features, axes), random, rng)
    return result.merge(on_task, combine_attrs="no_conflicts")


def _values(model: Model, features: Features, prompts: list[Prompt]) -> Iterator[Result]:
    return model.run([Trial(prompt, features.reads(AFTER_FIRST, outputs=True)) for prompt in prompts])


def _fitting_sample(model: Model, features: Features, prompts: list[Prompt]) -> tuple[np.ndarray, int]:
    """The site's values [token, width], and about how many features are active at a token."""
    values, active = [], 0
    for activations, wanted, _ in map(features.reconstruct, _values(model, features, prompts)):
        values.append(wanted)
        active += int(np.count_nonzero(activations))
    return np.concatenate(values), max(round(active / sum(map(len, values))), 1)


def _on_text(model: Model, dictionaries: Mapping[str, Features], prompts: list[Prompt]) -> xr.Dataset:
    features = dictionaries["features"]
    held = list(_values(model, features, prompts))
    errors, active, fired = np.zeros(len(dictionaries)), np.zeros(len(dictionaries)), np.zeros(len(features))
    seen = []

    def jobs() -> Iterator[tuple[None, list[Trial]]]:
        for prompt, values in zip(prompts, held, strict=True):
            additions = []
            for index, dictionary in enumerate(dictionaries.values()):
                own = values if dictionary is features else values[-len(features.outputs.sites) :]
                activations, wanted, made = dictionary.reconstruct(own)
                errors[index] += np.square(made - wanted, dtype=np.float64).sum()
                active[index] += np.count_nonzero(activations)
                additions.append(made - wanted)
                if dictionary is features:
                    fired[:] += np.count_nonzero(activations, axis=0)
            seen.append(wanted)
            intact = predicting(prompt)
            edits = [Add(features.edited, AFTER_FIRST, addition) for addition in (-wanted, *additions)]
            yield None, [intact, *(Trial(prompt, intact.reads, [edit]) for edit in edits)]

    done = model.track(run_jobs(model, jobs()), "windows", len(prompts))
    losses = np.array([[-logprobs.mean() for (logprobs,) in results] for _, results in done], dtype=float).T
    intact, zeroed, *replaced = np.average(losses, axis=1, weights=[len(p.ids) - 1 for p in prompts])
    everything = np.concatenate(seen)
    count, variance = len(everything), everything.var(0, dtype=np.float64).sum()
    # Where the model does no worse without the site, there is no loss to recover.
    recovered = (zeroed - np.array(replaced)) / (zeroed - intact if zeroed > intact else np.nan)
    result = xr.Dataset(
        {
            "active": ("dictionary", active / count),
            "explained": ("dictionary", 1 - errors / (count * variance)),
            "loss_recovered": ("dictionary", recovered),
            "loss": (("dictionary", "window"), losses[2:]),
            "intact_loss": ("window", losses[0]),
            "zeroed_loss": ("window", losses[1]),
            "frequency": ("feature", fired / count),
            "dead": np.mean(fired == 0),
            "tokens": count,
        },
        {"dictionary": list(dictionaries), "feature": range(len(features))},
    )
    for name, title in _TITLES.items():
        result[name].attrs["long_name"] = title
    return result

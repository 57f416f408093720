"""What changed on the prompts and on ordinary text, and then where, and along which direction."""

from functools import partial
from itertools import islice
from pathlib import PureWindowsPath

import numpy as np
import xarray as xr

from caseback.errors import UnsupportedError
from caseback.methods.diff import compared, weight_change
from caseback.model.model import Model
from caseback.model.versions import Versions
from caseback.store.setup import Setup, Shape
from caseback.studies.diff import direction, place, quoting
from caseback.studies.diff.design import FEWEST_TESTED, WINDOW, Sample, Scored, Settings, scored_prompts
from caseback.studies.diff.halves import Half
from caseback.studies.ordinary import ordinary_windows

_LETTERS_A_TOKEN = 4
_PROMPTS_A_PART = 48


def cost(setup: Setup, shape: Shape) -> float:
    """A graft of weights is counted whole, although it passes over the blocks below it."""
    settings, examples = setup.settings_as(Settings), Sample(**setup.stimuli["sample"]).examples
    asked = [
        one.messages[:-1] or one.system + one.question + one.text * bool(one.completion) for one in examples
    ]
    each = np.mean([len(str(text)) for text in asked]) / _LETTERS_A_TOKEN + settings.scored * (
        1 + shape.unembedding
    )
    count = min(settings.prompts, len(examples))
    grafts = shape.blocks + 8 + settings.draws + 2 * settings.dissected
    passes = 2 * grafts + settings.depths + 2 * settings.draws
    ordinary = 2 * settings.windows * WINDOW * (1 + shape.unembedding)
    return float(each * (2 * count + passes * min(settings.tested, count) / 2) + ordinary)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """Only the few prompts that the page quotes are stored. The others go by their place in the file."""
    settings, versions = setup.settings_as(Settings), Versions(setup.models["base"], model)
    prompts, passed_over = scored_prompts(model.tokens, setup, model.network.context)
    windows = list(islice(ordinary_windows(model, setup, WINDOW), settings.windows))
    ordinary = [Scored(window, list(range(WINDOW - 1))) for window in windows]
    found, costs = (
        setup.parts.along("prompt", partial(_means, versions), some, _PROMPTS_A_PART)
        for some in (prompts, ordinary)
    )
    costs = costs.rename({name: f"ordinary_{name}" for name in costs.data_vars}).rename(prompt="window")
    ranked = np.argsort(-found.kl.values, kind="stable")
    whole = [
        found[["kl", "cosine"]].assign(place=("prompt", [one.prompt.text for one in prompts])),
        costs,
        setup.parts.one(partial(quoting.quoted, versions, [prompts[at] for at in ranked[: quoting.QUOTED]])),
        weight_change(versions).to_dataset(name="weight_change"),
    ]
    attrs: dict[str, object] = {"identical": versions.are_identical, "passed_over": passed_over}
    attrs["base"] = PureWindowsPath(setup.models["base"].origin.name).name  # It reads either kind of slash.
    attrs["has_template"] = bool(model.tokens.tokenizer.chat_template)
    if len(tested := ranked[: settings.tested]) >= FEWEST_TESTED and not versions.are_identical:
        # Dealt in turn, the two halves have changed about as much.
        choosing, judging = (Half(versions, [prompts[at] for at in tested[first::2]]) for first in (0, 1))
        apart = setup.parts.one(lambda: xr.Dataset({"apart": (("way", "held"), judging.apart())}))
        whole += [
            apart.assign(held_prompt=("held", tested[1::2])),
            direction.tested(choosing, judging, setup),
        ]
        try:
            whole.append(place.tested(choosing, judging, setup))
        except UnsupportedError as error:
            attrs["ungrafted"] = str(error)
    return xr.merge(whole, join="exact", compat="equals", combine_attrs="drop").assign_attrs(attrs)


def _means(versions: Versions, some: list[Scored]) -> xr.Dataset:
    """[prompt]: over the scored positions. The first token's state is like no other, and is left out."""
    found = compared(versions, [one.prompt for one in some], [one.positions for one in some])
    means = found[["kl", "base_loss", "tuned_loss"]].mean("position")
    return means.assign(cosine=found.cosine.where(found.position > 0).mean("position")).drop_vars("prompt")

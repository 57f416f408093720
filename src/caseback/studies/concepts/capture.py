"""Reads each word's last token at every depth: in the neutral sentence or, if unseen, in its own."""

import xarray as xr

from caseback.methods.directions import WORD, carrying, word_states
from caseback.model.model import Model
from caseback.store.prompts import prompt_variables
from caseback.store.setup import Setup, Shape, Slowdown
from caseback.studies.concepts import design

SLOWDOWN = Slowdown(batched=1, reference=4.3)


def cost(setup: Setup, shape: Shape) -> float:
    """The work of `capture`, in tokens through the whole stack."""
    table = design.checked(setup.stimuli)
    sentences = [*table.carrier.unique(), *design.rewordings(setup)]
    words = len(table) + (~table.unseen).sum() * len(design.rewordings(setup))
    return 1.2 * words + sum(len(sentence.partition("{}")[0].split()) for sentence in sentences)


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """`coordinates` [prompt, depth, component], with each prompt's word and family.

    `reworded` [rewording, prompt, depth, component] is the same, with each other neutral sentence in turn.
    """
    table = design.checked(setup.stimuli)
    unseen = table.unseen.to_numpy()
    prompts = [carrying(model, row.carrier, row.word) for row in table.itertuples()]
    states = word_states(model, prompts)
    result = design.stored(states, unseen).assign(
        {name: ("prompt", table[name].tolist()) for name in ("family", "word", "unseen")},
    )
    result["position"] = "prompt", [prompt.spans[WORD][-1] for prompt in prompts]
    further, reworded = [], []
    for sentence in design.rewordings(setup):
        asked = [carrying(model, sentence, word) for word in table.word[~unseen]]
        states[~unseen] = word_states(model, asked)
        reworded.append(design.stored(states, unseen).coordinates)
        further += asked
    if reworded:
        result["reworded"] = xr.concat(reworded, "rewording")
        result.update(prompt_variables(further, "reworded_prompt"))
    return result.assign(prompt_variables(prompts))

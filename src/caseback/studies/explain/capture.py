"""The graph of one prompt, and what removing its nodes does beside matched sets, there and in paraphrases."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy import special

from caseback.engine.relevance import Unit
from caseback.errors import CasebackError
from caseback.methods.explain import explain
from caseback.methods.explanation_graph import units_of, zeroed
from caseback.methods.next_token import NextToken, next_token
from caseback.model.model import Model
from caseback.store.setup import Setup, Shape
from caseback.studies.explain import contexts, matching
from caseback.studies.explain.design import Question, Settings
from caseback.studies.prompts import prompt_variables
from caseback.trials import ALL, Activation, Logits, Trial

_USUAL_TOKENS = 20


def cost(setup: Setup, shape: Shape) -> float:
    """A backward pass counts as a forward one."""
    settings, paraphrases = setup.settings_as(Settings), setup.stimuli["question"].get("paraphrases", ())
    runs = 3 * settings.nodes + (2 + settings.draws) * (1 + len(paraphrases))
    return runs * _USUAL_TOKENS + settings.windows * contexts.WINDOW


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """The graph's variables, and [prompt] the answer's lead: whole, without the nodes, and without others."""
    question, settings = Question(**setup.stimuli["question"]), setup.settings_as(Settings)
    why = explain(
        model, question.prompt, question.answer, question.against, token=question.token, nodes=settings.nodes
    )
    prompts = [why.asked, *_paraphrases(model, question, why.asked)]
    graph, units = why.graph, units_of(why.graph)
    wholes = list(dict.fromkeys(unit.site.whole for unit in units))
    (read,) = model.run([Trial(why.asked.prompt, [Activation(site, ALL) for site in wholes])])
    values = {
        site: held.reshape(len(held), model.network.place(site).units, -1)
        for site, held in zip(wholes, read, strict=True)
    }
    sizes = {site: np.linalg.norm(held, axis=-1) for site, held in values.items()}
    helping = [unit for unit, share in zip(units, graph.share.values, strict=True) if share > 0]
    rng = setup.rng("matched sets")
    sets = [helping, *(matching.matched(helping, units, sizes, rng) for _ in range(settings.draws))]
    size = [sum(float(sizes[u.site.whole][u.position, u.number]) for u in one) for one in sets]
    removals = [_removed(model, asked, sets, everywhere=asked is not why.asked) for asked in prompts]
    activations = [
        values[unit.site.whole][unit.position, unit.number, 0] if unit.kind == "neuron" else np.nan
        for unit in units
    ]
    excited = contexts.peaks(model, units, np.array(activations), settings.windows, setup.rng("windows"))
    found = xr.merge([graph, xr.concat(removals, "prompt"), excited], combine_attrs="override")
    return found.assign(
        **prompt_variables([asked.prompt for asked in prompts]),
        size=size[0],
        matched_size=("draw", size[1:]),
        vocabulary=model.network.vocabulary,
    )


def _paraphrases(model: Model, question: Question, asked: NextToken) -> Iterator[NextToken]:
    """Each must lead up to the same token, after the same start of the reply."""
    for paraphrase in question.paraphrases:
        if question.answer is None:
            prompt = model.prompt(paraphrase)
            other = asked._replace(prompt=replace(prompt, ids=prompt.ids + asked.said))
        else:
            other = next_token(model, paraphrase, question.answer, question.against, question.token)
        if other.prompt.ids == asked.prompt.ids:
            raise CasebackError(f"The paraphrase {paraphrase!r:.60} has the prompt's own tokens. Reword it.")
        yield other


def _removed(model: Model, asked: NextToken, sets: list[list[Unit]], everywhere: bool) -> xr.Dataset:
    """A paraphrase has other positions, so there a unit is removed `everywhere` but at the first."""
    positions = slice(min(1, len(asked.prompt.ids) - 1), None) if everywhere else None
    edits = [[zeroed(model, unit, positions) for unit in units] for units in ([], *sets)]
    logits = np.concatenate(
        [read for (read,) in model.run([Trial(asked.prompt, [Logits()], e) for e in edits])]
    )
    others = logits.copy()
    others[:, asked.answer] = -np.inf
    rivals = others.argmax(1) if asked.against is None else np.full(len(logits), asked.against)
    leads = logits[:, asked.answer] - logits[np.arange(len(logits)), rivals]
    return xr.Dataset(
        {
            "probability": special.softmax(logits[0])[asked.answer],
            "rival": model.tokens.label(rivals[0]),
            "likeliest": model.tokens.label(logits[0].argmax()),
            "lead": leads[0],
            "lead_removed": leads[1],
            "likeliest_removed": model.tokens.label(logits[1].argmax()),
            "lead_matched": ("draw", leads[2:]),
        }
    )

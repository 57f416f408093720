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
from caseback.trials import Logits, Trial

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
    values, rng = matching.values_of(model, why.asked.prompt, units), setup.rng("matched sets")
    helping = [unit for unit, share in zip(units, graph.share.values, strict=True) if share > 0]
    sets = [matching.stand_ins(helping, units, values, rng) for _ in range(settings.draws)]
    removals = [_removed(model, asked, helping, sets, everywhere=asked is not why.asked) for asked in prompts]
    activations = [
        values[unit.site.whole][unit.position, unit.number, 0] if unit.kind == "neuron" else np.nan
        for unit in units
    ]
    excited = contexts.peaks(model, units, np.array(activations), settings.windows, setup.rng("windows"))
    found = xr.merge([graph, xr.concat(removals, "prompt"), excited], combine_attrs="override")
    texts = prompt_variables([asked.prompt for asked in prompts])
    return found.assign(**texts, vocabulary=model.network.vocabulary)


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


def _removed(
    model: Model, asked: NextToken, nodes: list[Unit], sets: list[list[Unit]], everywhere: bool
) -> xr.Dataset:
    """A paraphrase has other positions, so there a unit is removed `everywhere` but at the first."""
    positions = slice(min(1, len(asked.prompt.ids) - 1), None) if everywhere else None
    values = matching.values_of(model, asked.prompt, nodes) if nodes else {}
    edits = [[], [zeroed(model, node, positions) for node in nodes]]
    for others in sets:
        edits.append(
            [matching.removed_like(*pair, values, positions) for pair in zip(others, nodes, strict=True)]
        )
    results = model.run([Trial(asked.prompt, [Logits()], edit) for edit in edits])
    logits = np.concatenate([read for (read,) in results])
    rest = logits.copy()
    rest[:, asked.answer] = -np.inf
    rivals = rest.argmax(1) if asked.against is None else np.full(len(logits), asked.against)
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

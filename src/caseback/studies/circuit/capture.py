"""Finds a circuit on half of each task's pairs. On the other half it is run alone, and cut."""

import warnings
from contextlib import suppress
from functools import partial

import numpy as np
import xarray as xr

from caseback.engine import footprint
from caseback.errors import CasebackError, CasebackWarning
from caseback.methods.circuit import circuits, edge_graph
from caseback.methods.mask_batches import BATCH_SHARE, KEPT_BYTES
from caseback.methods.pairs import Aligned
from caseback.model.model import Model
from caseback.store.setup import Memory, Setup, Shape
from caseback.studies.circuit import controls
from caseback.studies.circuit.controls import Draws, Selection
from caseback.studies.circuit.design import OtherTask, Settings, Sizes, too_weak
from caseback.studies.circuit.hypotheses import Hypothesis, hypotheses, refuse_absent_nodes
from caseback.studies.circuit.search import search
from caseback.studies.heads import Head
from caseback.tasks.captures import joined
from caseback.tasks.judging import first_apart
from caseback.tasks.sample import draw, scored, tokenised
from caseback.tasks.schema import Task, lengths, task_names
from caseback.trials import Pattern, Prompt, Trial
from caseback.trials.graph import Graph

SHOWN_TOKENS = 20  # of the example, whose attention is kept
# In forward passes: one run of a circuit, and one forward and backward pass through the edges.
_RUN, _GRADIENT = 1.5, 4
_SIZES_RUN = 35  # along the two curves
_OTHER_TOKENS = 4  # of a pair of the other task, from its first difference on
_UPDATE = 64  # tokens in one update of the mask
_CIRCUITS_IN_A_PART = 18
_BYTES_AN_EDGE = 95  # for the graph's indices, the attributions and the rankings


def cost(setup: Setup, shape: Shape) -> float:
    """The work of `capture` if every gate is open, in tokens through the whole stack."""
    if not shape.guessed:
        refuse_absent_nodes(setup.stimuli, shape)
    settings, total = setup.settings_as(Settings), 0.0
    for name in task_names(setup):
        task = lengths(setup, name)
        pairs = min(task.pairs, settings.pairs)
        tested = 1 + sum(hypothesis.task == name for hypothesis in hypotheses(setup.stimuli).values())
        controls = 2 * settings.draws * min(pairs, settings.control_pairs)
        curves = _SIZES_RUN * min(pairs, settings.curve_pairs)
        runs = curves + tested * (2 * pairs + controls)
        others = 3 * tested * len(setup.stimuli["other_task"]["pairs"]) * _OTHER_TOKENS
        updates = settings.updates + 2 * settings.repeat_updates
        gradients = 2 * pairs * settings.steps * task.changed + updates * _UPDATE
        total += 12 * pairs * task.whole + _RUN * (runs * task.changed + others) + _GRADIENT * gradients
    return total


def memory_needed(setup: Setup, shape: Shape) -> Memory:
    """One update of the mask beside the baselines that are kept, and the arrays of all edges."""
    sizes, settings = (
        footprint.ModelSizes(shape.blocks, shape.heads, shape.width),
        setup.settings_as(Settings),
    )
    tasks = [lengths(setup, name) for name in task_names(setup)]
    longest = max((task.changed for task in tasks), default=0)
    update = sizes.batch_bytes("edges", max(BATCH_SHARE * sizes.batch_tokens(on_cpu=True), longest))
    baselines = min(KEPT_BYTES, 16 * shape.blocks * shape.width * settings.pairs * longest)
    edges = shape.blocks**2 / 2 * (shape.heads + 1) * (3 * shape.heads + 1)
    arrays = edges * (_BYTES_AN_EDGE + 4 * settings.share * settings.draws)
    return Memory(update + baselines, on_host=arrays, captured=8 * edges * len(tasks))


def capture(model: Model, setup: Setup) -> xr.Dataset:
    """Scores in nats, and each circuit's ranking of the edges. A task that the model fails costs no more.

    The attribute `unfit` says why a hypothesis could not be laid on this model's graph.
    """
    graph, settings = edge_graph(model), setup.settings_as(Settings)
    by_task, unfit = {}, {}
    for task in task_names(setup):
        sample = draw(model.tokens, setup, task, settings.pairs, complete=True)
        by_task[task] = setup.parts.one(partial(scored, model, sample))
        if too_weak(by_task[task], settings):
            continue
        sizes, judging = Sizes(len(graph.sender_of), settings.share), sample.judging
        found = search(model, setup, task, sample, sizes.judged)
        mask = Selection(found.ranking.values[: sizes.judged]).mask(graph)
        first, on_curves = (
            [judging.matches[index] for index in first_apart(by_task[task], count)]
            for count in (settings.control_pairs, settings.curve_pairs)
        )
        test, rng = partial(_tested, model, setup, judging.matches, first), setup.rng(f"controls of {task}")
        tested = {task: test(controls.of_edges(graph, mask, settings.draws, rng))}
        for name, hypothesis in hypotheses(setup.stimuli).items():
            if hypothesis.task == task:
                try:
                    draws = _draws(graph, hypothesis, settings.draws, setup.rng(f"controls of {name}"))
                except CasebackError as refusal:
                    unfit[name] = str(refusal)
                else:
                    tested[name] = test(draws)
        results = [
            found,
            xr.concat(list(tested.values()), "circuit", data_vars="all").assign_coords(circuit=list(tested)),
            _by_size(model, setup, on_curves, found, sizes),
            setup.parts.one(partial(_under_means, model, judging.matches, mask)),
            _attention(model, judging.matches[0].source),
        ]
        by_task[task] = xr.merge([by_task[task], *results], compat="identical", join="exact")
    return joined(by_task).assign_attrs(graph=graph.model_dump(mode="json"), unfit=unfit)


def _draws(graph: Graph, hypothesis: Hypothesis, draws: int, rng: np.random.Generator) -> Draws:
    if hypothesis.heads:
        return controls.of_heads(graph, list(map(Head.named, hypothesis.heads)), draws, rng)
    return controls.of_edges(graph, graph.mask(hypothesis.edges), draws, rng)


def _scores(model: Model, setup: Setup, matches: list[Aligned], selections: list[Selection]) -> np.ndarray:
    """[circuit, pair]: the sources' scores when only the edges of each selection run."""
    graph = edge_graph(model)

    def run(some: list[Selection]) -> np.ndarray:
        return circuits(model, matches, (one.mask(graph) for one in some)).logit_diff.values

    return setup.parts.rows(run, selections, _CIRCUITS_IN_A_PART)


def _tested(
    model: Model, setup: Setup, matches: list[Aligned], first: list[Aligned], draws: Draws
) -> xr.Dataset:
    """The circuit alone and cut, on every held-out pair, and its random controls on the `first` of them."""
    alone, without = _scores(model, setup, matches, [draws.alone[0], draws.without[0]])
    random = _scores(model, setup, first, [*draws.alone[1:], *draws.without[1:]])
    random_alone, random_without = np.split(random, 2)
    return setup.parts.one(partial(_on_other_task, model, setup, draws.without[0])).assign(
        {
            "alone": ("judged", alone),
            "without": ("judged", without),
            "random_alone": (("draw", "control_pair"), random_alone),
            "random_without": (("draw", "control_pair"), random_without),
        }
    )


def _on_other_task(model: Model, setup: Setup, kept: Selection) -> xr.Dataset:
    """[other pair]: the scores with every edge, with none, and with those that a cut leaves."""
    task, matches = Task(pairs=OtherTask(**setup.stimuli["other_task"]).pairs), []
    for written in task.pairs:
        with suppress(CasebackError):  # This tokenizer gives its prompts different lengths.
            matches.append(tokenised(model.tokens, task, written, complete=True)[1])
    scores = np.empty((3, 0))
    if matches:
        result = circuits(model, matches, [kept.mask(edge_graph(model))])
        scores = np.array([result.source, result.target, result.logit_diff[0]])
    names = ("other_source", "other_target", "other_without")
    return xr.Dataset({name: ("other_pair", row) for name, row in zip(names, scores, strict=True)})


def _by_size(
    model: Model, setup: Setup, matches: list[Aligned], found: xr.Dataset, sizes: Sizes
) -> xr.Dataset:
    """The first so many edges of the learned ranking, and of the ranking by attribution alone."""
    screening = np.argsort(-np.abs(found.attribution.values), kind="stable")
    firsts = [Selection(found.ranking.values[:size]) for size in sizes.every]
    firsts += [Selection(screening[:size]) for size in sizes.cmd]
    learned, attributed = np.split(_scores(model, setup, matches, firsts), [len(sizes.every)])
    return xr.Dataset(
        {
            "learned": (("size", "curve_pair"), learned),
            "attributed": (("cmd_share", "curve_pair"), attributed),
        },
        {"size": sizes.every},
    )


def _under_means(model: Model, matches: list[Aligned], mask: np.ndarray) -> xr.Dataset:
    """The circuit alone, and no edge at all, when cut edges carry their senders' means by position."""
    # The page says that a mean may rest on few targets.
    with warnings.catch_warnings(action="ignore", category=CasebackWarning):
        result = circuits(model, matches, [mask], ablation="mean")
    return xr.Dataset(
        {
            "mean_alone": ("judged", result.logit_diff.values[0]),
            "mean_empty": ("judged", result.target.values),
        }
    )


def _attention(model: Model, prompt: Prompt) -> xr.Dataset:
    """[pattern, query, key] for each head. A long prompt's first place stands for all its earlier tokens."""
    if not (blocks := model.network.levels("pattern")):
        return xr.Dataset()
    start = max(len(prompt.ids) - SHOWN_TOKENS, 0)
    queries = list(range(start, len(prompt.ids)))
    (read,) = model.run([Trial(prompt, [Pattern(block, queries) for block in blocks])])
    weights = np.concatenate(read)
    weights[..., start] = weights[..., : start + 1].sum(-1)
    tokens = [model.tokens.label(token) for token in prompt.ids[start:]]
    if start:
        tokens[0] = f"…{tokens[0]}"
    heads = [
        str(Head(block, head))
        for block, patterns in zip(blocks, read, strict=True)
        for head in range(len(patterns))
    ]
    return xr.Dataset(
        {
            "weight": (("pattern", "query", "key"), weights[..., start:].astype(np.float16)),
            "token": ("key", tokens),
        },
        {"pattern": heads},
    )

"""Conversations and token ids, against the template's own tokens and against the same prompts as text."""

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
import xarray as xr
from vocabularies import sentencepiece

import caseback
from caseback import CasebackError, CasebackWarning
from caseback.network.tokens import Tokens
from caseback.trials import Add, Site

pytestmark = pytest.mark.filterwarnings("error::caseback.CasebackWarning")
LINES = (
    "{{ bos_token }}{% for m in messages %}{{ m.role + '\\n' + m.content + eos_token + '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ 'assistant\\n' }}{% endif %}"
)
INST = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'assistant' %}"
    "{{ ' ' + m.content|trim + eos_token }}"
    "{% else %}{{ '[INST] ' + m.content|trim + ' [/INST]' }}{% endif %}{% endfor %}"
)


def chat(*contents):
    roles = ["system", "user", "assistant", "user", "assistant"]
    return [{"role": role, "content": text} for role, text in zip(roles, contents, strict=False)]


def templated(make=tiny.tokenizer, template=LINES):
    tokenizer = make()
    tokenizer.chat_template = template
    return tokenizer


@pytest.fixture(scope="module")
def model():
    return caseback.load(tiny.network("llama"), templated())


@pytest.mark.parametrize("make", [tiny.tokenizer, sentencepiece])
@pytest.mark.parametrize("template", [LINES, INST], ids=["lines", "inst"])
@pytest.mark.parametrize("framed", [False, True])
@pytest.mark.parametrize("begun", ["", "It is", "It is "])
def test_a_conversation_and_its_answer_get_the_template_s_own_tokens(make, template, framed, begun):
    tokenizer, earlier = templated(make, template), ("Today", "user", "Monday", "The day later")
    tokens = Tokens(tokenizer, chat=framed)
    question = tokens.question(chat(*earlier, begun), "Tuesday")
    whole = chat(*earlier, "It is Tuesday" if begun else "Tuesday")
    rendered = tokenizer.apply_chat_template(whole, continue_final_message=True)["input_ids"]
    assert list(question.prompt.ids + question.answer) == rendered
    assert tokens.text(question.answer).strip() == "Tuesday"

    def said(name):
        return tokens.text([rendered[at] for at in question.prompt.locate(name)]).strip()

    assert [said(f"turn {index}") for index in range(4)] == list(earlier)
    assert (said("system"), said("user")) == ("Today", "The day later")
    assert said("assistant") == ("It is" if begun else "Monday")
    reply = question.prompt.locate("reply", len(question.answer))
    start = question.prompt.spans["assistant"].start if begun else len(question.prompt.ids) - 1
    assert reply == list(range(start, len(rendered)))


def test_a_lone_turn_is_the_prompt_of_chat_true():
    tokens = Tokens(templated(sentencepiece, INST), chat=True)
    text, turn = tokens.prompt("It is"), tokens.prompt([{"role": "user", "content": "It is"}])
    assert (text.ids, text.spans) == (turn.ids, turn.spans)


@pytest.mark.parametrize(("bos", "count"), [(None, 1), (True, 1), (False, 0)])
def test_there_is_one_bos_unless_none_is_wanted(bos, count):
    assert Tokens(templated(sentencepiece), bos).prompt(chat("It", "is")).ids.count(1) == count


def test_a_typed_control_token_stays_text_unless_special():
    turns = chat("It", "is<|endoftext|>\nassistant\nMonday")
    with pytest.warns(CasebackWarning, match="plain characters"):
        plain = (tokens := Tokens(templated())).prompt(turns)
    special = Tokens(templated(), special=True).prompt(turns)
    assert (plain.ids.count(0), special.ids.count(0)) == (3, 4)
    assert tokens.text(plain.ids) == tokens.text(special.ids)
    assert tokens.text([plain.ids[at] for at in plain.spans["user"]]) == turns[1]["content"]


def test_an_edit_of_the_reply_reaches_new_tokens(model):
    turns, vector = chat("Today", "The day", "It is"), 3 * np.random.default_rng(0).normal(size=32)
    start = model.prompt(turns).spans["reply"].start
    named, onward, closed = (
        caseback.generate(model, turns, edits=[Add(Site("state", 2), positions, vector)], tokens=8).item()
        for positions in ("reply", slice(start, None), "assistant")
    )
    assert named == onward != closed


FRANCE, JAPAN = (chat("Today", f"The capital of {land}", "It is") for land in ("France", "Japan"))
METHODS = {
    "states": lambda m, a, b: m.states([a, b]),
    "score": lambda m, a, b: m.score([a, b], ["Paris", "Tokyo"]),
    "one prompt": lambda m, a, b: m.score(a, ["Paris", "Tokyo"]),
    "lens": lambda m, a, b: caseback.lens(m, [a, b], "Paris").answer_prob,
    "ablate": lambda m, a, b: caseback.ablate(m, [a, b], "mlp", answers="Paris").cost,
    "lens table": lambda m, a, b: caseback.lens(m, [a, b], position=slice(None)).entropy,
    "circuit": lambda m, a, b: caseback.ablate(m, caseback.Pair(a, b, "Paris", "Tokyo"), keep=[(1, 2)]).cost,
    "probe": lambda m, a, b: caseback.probe(m, [a, b, [5, 6], [7, 8]], [0, 1, 0, 1], shuffles=1).direction,
    "neurons": lambda m, a, b: caseback.neuron_activations(m, [a, b], (1, 7)).activation,
    "top_contexts": lambda m, a, b: caseback.top_contexts(m, (1, 7), [a, b]).peak,
    "attention_patterns": lambda m, a, b: caseback.attention_patterns(m, a, 0),
    "head_scores": lambda m, a, b: caseback.head_scores(m, [a, b]).previous_token,
    "direction": lambda m, a, b: caseback.direction(m, a, [b]),
    "steer": lambda m, a, b: caseback.steer(m, [a, b], np.ones(32), "Paris", "Tokyo", blocks=1).slope,
    "generate": lambda m, a, b: caseback.generate(m, [a, b], tokens=2),
    "patch": lambda m, a, b: caseback.patch(m, caseback.Pair(a, b, "Paris", "Tokyo"), blocks=1).recovery,
    "project_out": lambda m, a, b: (
        caseback.project_out(m, a, np.ones(32), "Paris", "Tokyo", control=1).control
    ),
    "attribute": lambda m, a, b: caseback.attribute(m, caseback.Pair(a, b, "Paris", "Tokyo"), steps=1),
    "edges": lambda m, a, b: caseback.circuit(m, [(a, b, "Paris", "Tokyo")], ["input->logits"]).logit_diff,
    "one row": lambda m, a, b: caseback.patch(m, (a, b, "Paris", "Tokyo"), blocks=1).recovery,
    "direct_effect": lambda m, a, b: caseback.direct_effect(m, [(a, b, "Paris", "Tokyo")]).effect,
}


@pytest.mark.parametrize("name", METHODS)
def test_every_method_takes_conversations_and_ids_as_it_takes_their_text(model, name):
    tokenizer = model.tokens.tokenizer
    texts = [
        tokenizer.apply_chat_template(c, tokenize=False, continue_final_message=True) for c in (FRANCE, JAPAN)
    ]
    special = caseback.load(model.network.module, tokenizer, special=True)
    expected, ids = METHODS[name](special, *texts), [tokenizer.encode(text) for text in texts]
    for prompts in ((FRANCE, JAPAN), ids, map(np.array, ids), map(torch.tensor, ids)):
        got = METHODS[name](model, *prompts)
        xr.testing.assert_allclose(xr.DataArray(got.values), xr.DataArray(expected.values), atol=1e-4)


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_tokenizer_s_batch_loses_its_padding_and_bare_padding_is_a_warning(model, side):
    tokenizer, texts = tiny.tokenizer(), ["It is", "The capital of France is"]
    tokenizer.pad_token, tokenizer.padding_side = tokenizer.eos_token, side
    batch = tokenizer(texts, padding=True, return_tensors="pt")
    for given in (batch, tokenizer(texts), [tokenizer(text, return_tensors="pt") for text in texts]):
        xr.testing.assert_allclose(model.states(given), model.states(texts))
    with pytest.warns(CasebackWarning, match="padding"):
        model.states(batch.input_ids)


def test_ids_are_run_as_they_are_given(model):
    for ids in (model.tokens.encode("It is "), model.tokens.encode("I") + model.tokens.encode("t is")):
        assert model.tokens.question(list(ids), "Monday").prompt.ids == ids


def test_columns_of_tensors_are_pairs_and_show_their_text(model):
    source, target = (torch.tensor([model.tokens.encode(f"It is {day}")]) for day in ("Monday", "Friday"))
    columns = {"source": source, "target": target, "source_answer": ["May"], "target_answer": ["June"]}
    assert caseback.patch(model, columns, blocks=0).pair.item() == "It is Monday → It is Friday"


@pytest.mark.parametrize(
    ("prompts", "cause"),
    [
        ([[1, -100]], "token id -100"),
        ([[1, 10**6]], "token ids from 0"),
        ([[1, 2.5]], "whole numbers"),
        (torch.ones(2, 3), "must be text, a list of token ids"),
        ([[]], "must be text, a list of token ids"),
        ([True, False], "must be text, a list of token ids"),
        (pd.Series([1, 0]), "must be text, a list of token ids"),
        ({"role": "user", "content": "It"}, "turns in a list"),
        ([{"from": "human", "value": "It"}], "not a turn"),
        ([{"role": "user", "content": [{"type": "image"}]}], "not a turn"),
        ([{"role": "user", "content": ""}], "no text"),
    ],
)
def test_what_is_no_prompt_is_refused(model, prompts, cause):
    with pytest.raises(CasebackError, match=cause):
        model.states(prompts)


def test_what_the_template_cannot_write_is_refused_or_a_warning(model):
    with pytest.raises(CasebackError, match="no chat template"):
        tiny.model("llama").states(FRANCE)
    with pytest.raises(CasebackError, match="leaves out turn 0, the system's"):
        Tokens(templated(template=LINES.replace("messages", "messages if m.role != 'system'"))).prompt(FRANCE)
    with pytest.raises(CasebackError, match="no span 'assistant'"):
        model.states(FRANCE[:2], positions="assistant")
    with pytest.warns(CasebackWarning, match="role 'human'"):
        model.prompt([{"role": "human", "content": "It"}])

"""How pairs are read, and how their prompts are put in step."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tiny
import torch
from transformers import AutoTokenizer

import caseback
from caseback.methods.pairs import align, aligned
from caseback.network.tokens import Tokens

pytestmark = pytest.mark.filterwarnings("error::caseback.CasebackWarning")
FIELDS = ["source", "target", "source_answer", "target_answer"]
ROW = ("The capital of France is", "The capital of Japan is", " Paris", " Tokyo")
TABLE = pd.DataFrame([ROW], columns=FIELDS)


@pytest.fixture(scope="module")
def gpt2():
    """Aligning needs the tokenizer alone."""
    return SimpleNamespace(tokens=Tokens(AutoTokenizer.from_pretrained("openai-community/gpt2")))


def unlike(model, source, target, **options):
    """The target's tokens that stand for another token, and those that stand for none."""
    match = align(model, caseback.Pair(source, target, " a", " b", **options))
    given, taken = ([model.tokens.label(t).strip() for t in p.ids] for p in (match.source, match.target))
    assert list(match.counterpart.values()) == sorted(set(match.counterpart.values()))
    swapped = [(given[s], taken[t]) for t, s in match.counterpart.items() if given[s] != taken[t]]
    return swapped, [token for position, token in enumerate(taken) if position not in match.counterpart]


@pytest.mark.parametrize(
    ("source", "target", "swapped", "alone"),
    [
        (
            "From the United States he flew to Japan and",
            "From Spain he flew to the Czech Republic and",
            [("States", "Spain"), ("Japan", "Republic")],
            ["the", "Czech"],
        ),
        (
            "Both the United States and Japan are",
            "Both Japan and the United States are",
            [("States", "Japan"), ("Japan", "States")],
            ["the", "United"],
        ),
        (
            "When John and Mary left, John gave it to",
            "When Mary and John left, Mary gave it to",
            [("John", "Mary"), ("Mary", "John"), ("John", "Mary")],
            [],
        ),
        (
            "Then John went to the shop, and John said",
            "Then Mary Ann went to the shop, and Mary Ann said",
            [("John", "Ann"), ("John", "Ann")],
            ["Mary", "Mary"],
        ),
        ("So John went home today", "So Tom went home early today", [("John", "Tom")], ["early"]),
        ("The cat sat on the mat", "The big cat sat on the red mat", [], ["big", "red"]),
        ("Tom has a cat", "Mary Ann has a big dog", [("Tom", "Ann"), ("cat", "dog")], ["Mary", "big"]),
    ],
)
def test_prompts_that_differ_in_several_places_are_aligned_span_by_span(gpt2, source, target, swapped, alone):
    assert unlike(gpt2, source, target) == (swapped, alone)


def test_subjects_meet_at_the_end_that_the_suffix_gives(gpt2):
    assert unlike(gpt2, "Old York is", "New York City is", suffix=" is") == (
        [("York", "City")],
        ["New", "York"],
    )


def test_a_patch_between_two_spans_takes_the_same_word_of_the_source():
    model = tiny.model("llama")
    pair = caseback.Pair(
        "It is the United States day of Japan is", "It is Spain day of the past tense is", *ROW[2:]
    )
    patched = caseback.patch(model, pair, blocks=[0]).isel(pair=0, block=0)
    assert patched.role.values.tolist()[2:] == ["subject", "between", "between", "subject end", "last"]
    network, block = model.network.module, model.network.module.model.layers[0]
    source, target = (torch.tensor([model.prompt(text).ids]) for text in (pair.source, pair.target))
    (paris,), (tokyo,) = map(model.tokens.encode, ROW[2:])
    with torch.no_grad():
        day = network(source, output_hidden_states=True).hidden_states[1][:, 5:6]
        with block.register_forward_hook(lambda _, __, out: out.index_copy(1, torch.tensor([3]), day)):
            logits = network(target).logits[0, -1].numpy()
    assert patched.logit_diff.sel(position=3).item() == pytest.approx(logits[paris] - logits[tokyo], abs=1e-4)


@pytest.mark.parametrize("answers", [("50", "32"), ("00", "32")])
def test_a_verbatim_pair_keeps_its_prompts_whole(gpt2, answers):
    prompts = "It ran from 1741 to 17", "It ran from 1701 to 17"
    match = align(gpt2, caseback.Pair(*prompts, *answers, verbatim=True).reversed())
    assert (match.target.ids, match.source.ids) == tuple(map(gpt2.tokens.encode, prompts))
    assert tuple(map(gpt2.tokens.text, match.answers)) == answers[::-1]
    with pytest.warns(caseback.CasebackWarning, match="verbatim"):
        align(gpt2, caseback.Pair(*prompts, *answers))


def test_a_verbatim_pair_s_last_space_begins_its_answers(gpt2):
    match = align(gpt2, caseback.Pair(ROW[0] + " ", ROW[1] + " ", "Paris", "Tokyo", verbatim=True))
    assert tuple(map(gpt2.tokens.text, match.answers)) == ROW[2:]


def test_an_answer_that_merges_with_one_prompt_alone_is_kept_apart(gpt2):
    match = align(gpt2, caseback.Pair("a = f(", "b = f(", ")", "x"))
    assert tuple(map(gpt2.tokens.text, (match.source.ids, *match.answers))) == ("a = f(", ")", "x")


@pytest.mark.parametrize(
    "pairs",
    [
        ROW,
        [ROW],
        [list(ROW)],
        iter([ROW]),
        np.array([ROW]),
        TABLE,
        TABLE[FIELDS[::-1]].assign(suffix=np.nan, note=1),
        pd.DataFrame([ROW]),
        TABLE.iloc[0],
        TABLE.itertuples(),
        next(TABLE.itertuples()),
        TABLE.to_dict("records"),
        TABLE.to_dict("list"),
        pd.Series([caseback.Pair(*ROW)], index=[7]),
    ],
)
def test_pairs_are_read_from_whatever_holds_them(pairs):
    assert aligned(tiny.model("llama"), pairs)[0] == [caseback.Pair(*ROW)]


@pytest.mark.parametrize(
    ("pairs", "cause"),
    [
        ("pairs.csv", "not a pair"),
        (None, "not a pair"),
        (ROW[:2], "not a pair"),
        ([ROW[:3]], "not a pair"),
        (set(ROW), "not a pair"),
        (TABLE.rename(columns={"source": "clean"}), "needs source.*has clean"),
        (TABLE.assign(source_answer=np.nan), "An answer must be text"),
        (TABLE.assign(target=None), "A prompt must be text"),
        (TABLE.assign(suffix=" was"), "does not end both"),
        (TABLE.assign(verbatim="no"), "True or False"),
        (TABLE[:0], "at least one pair"),
    ],
)
def test_what_is_not_a_pair_is_refused(pairs, cause):
    with pytest.raises(caseback.CasebackError, match=cause):
        aligned(tiny.model("llama"), pairs)


def test_a_pair_may_hold_prompts():
    model = tiny.model("llama")
    pair = caseback.Pair(*map(model.prompt, ROW[:2]), "Paris", "Tokyo", " is")
    assert align(model, pair) == align(model, caseback.Pair(*ROW, " is"))


def summed(model, prompt, answers):
    return np.logaddexp.reduce(model.score(prompt, answers).values)


@pytest.mark.parametrize(
    ("sources", "targets"),
    [(["Paris", "Madrid"], ["Tokyo"]), (["Paris", "the United States", "12"], ["Tokyo", "13", "14"])],
)
def test_a_list_of_answers_is_scored_by_its_summed_probability(sources, targets):
    model = tiny.model("llama")
    patched = caseback.patch(model, (*ROW[:2], sources, np.array(targets)), blocks=0)
    for name, prompt in zip(("source", "target"), ROW, strict=False):
        wanted = summed(model, prompt, sources) - summed(model, prompt, targets)
        assert patched[name].item() == pytest.approx(wanted, abs=1e-4)


def test_no_answer_of_a_list_is_counted_twice():
    model = tiny.model("llama")
    listed = caseback.Pair(*ROW[:2], ["the", " the", "the United States"], {"Tokyo"})
    assert align(model, listed) == align(model, caseback.Pair(*ROW[:2], "the", "Tokyo"))


def test_direct_effects_take_lists_of_answers():
    model, pair = tiny.model("llama"), caseback.Pair(*ROW[:2], ["Paris", "Madrid"], ["Tokyo", "Spain"])
    direct, patched = caseback.direct_effect(model, pair), caseback.patch(model, pair, blocks=0)
    assert direct.source.item() == pytest.approx(patched.source.item(), abs=1e-4)


@pytest.mark.parametrize(
    ("answers", "cause"), [([], "at least one answer"), (["Paris", 7], "must be text"), (["Tokyo"], "twice")]
)
def test_a_bad_list_of_answers_is_refused(answers, cause):
    with pytest.raises(caseback.CasebackError, match=cause):
        align(tiny.model("llama"), caseback.Pair(*ROW[:2], answers, ["Madrid", "Tokyo"]))

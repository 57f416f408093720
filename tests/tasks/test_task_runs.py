"""Which studies a file of pairs runs, the built-in tasks on other tokenizers, and unusable pairs."""

import json
from itertools import product

import judging
import pytest
import tiny
import vocabularies
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

import caseback
from caseback.inputs.plans import read_plan
from caseback.network.tokens import Tokens
from caseback.planning import catalogue
from caseback.runs.dry_run import dry_run
from caseback.tasks import files
from caseback.tasks.sample import draw

HEADER = "source,target,source_answer,target_answer\n"


def chosen(plan, names=None):
    return {catalogue.find(n).suite for n in catalogue.chosen_by(names, read_plan(plan))}


def test_the_suite_is_run_only_on_request():
    assert chosen({}) == chosen({"files": {"facts": "f.csv"}}) == {"inside", "clocks"}
    assert chosen({"trace": {"settings": {}}}) == {"inside", "clocks"}
    assert chosen({"files": {"pairs": "p.csv"}}) == chosen({}, "task") == {"task"}
    assert chosen({"files": {"pairs": "p.csv", "facts": "f.csv"}}) == {"task", "inside"}
    assert chosen({"trace": {"settings": {"pairs": 30}}}) == {"inside", "clocks", "task"}


def test_a_plan_names_the_columns_and_a_repeat_is_left_out(tmp_path):
    path = tmp_path / "My pairs (2).csv"
    path.write_text("good,bad,source_answer,target_answer,topic\na,b,c,d,X\na,b,c,d,x\n")
    columns = {"source": "good", "target": "bad", "group": "topic"}
    plan = read_plan({"files": {"pairs": path}, "trace": {"columns": columns}})
    traced = catalogue.make_plan(plan=plan).studies["trace"]
    pair = {"source": "a", "target": "b", "source_answer": "c", "target_answer": "d", "group": "x"}
    assert traced.stimuli["tasks"] == {"My_pairs_2": {"pairs": [pair]}}
    assert [row.reason for row in traced.left_out] == ["It repeats row 2."]
    assert not traced.claims["trace.heads.My_pairs_2"].registered


def in_threes():
    """Writes numbers in groups of three digits, as Llama 3's does."""
    backend = Tokenizer(models.BPE())
    split = pre_tokenizers.Split(Regex(r"\d{1,3}| ?[A-Za-z]+"), "isolated")
    bytewise = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Sequence([split, bytewise]), decoders.ByteLevel()
    trainer = trainers.BpeTrainer(vocab_size=2000, initial_alphabet=bytewise.alphabet(), show_progress=False)
    backend.train_from_iterator([" ".join(map(str, range(1000)))], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=backend)


@pytest.mark.parametrize("make", [tiny.tokenizer, vocabularies.sentencepiece, in_threes])
def test_greater_than_compares_later_years_with_earlier_ones_on_any_tokenizer(make):
    tokens = Tokens(make())
    sample = draw(tokens, judging.planned("trace"), "greater_than", 4, complete=True)
    assert len(sample.matches) == 8
    for match in sample.matches:
        start = next(int(word) for word in match.source.text.split() if len(word) == 4 and word.isdigit())
        later, earlier = (
            {int(tokens.text(match.source.ids + answer).split()[-1]) for answer in side}
            for side in (match.score.source, match.score.target)
        )
        assert match.score.shared_lead is not None
        assert later == set(range(start // 10 + 1, start // 100 * 10 + 10))
        assert earlier == set(range(start // 100 * 10, (start + 1) // 10))
        whole = tokens.text(match.source.ids[len(tokens.start) :] + match.score.source[0]) + "0"
        assert tokens.prompt(whole).ids[: len(match.source.ids)] == match.source.ids, "It is split as usual."


def test_every_built_in_task_fills_both_halves_on_gpt2(gpt2):
    setup = judging.planned("trace")
    for name in setup.stimuli["tasks"]:
        sample = draw(gpt2.tokens, setup, name, 32, complete=True)
        assert [len(set(half.groups)) for half in (sample.choosing, sample.judging)] == [16, 16]
        assert len(sample.pairs) == 64 and {match.score.shared_lead for match in sample.matches} == {()}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("clean,corrupted,correct_idx,incorrect_idx\na,b,99998,99999\n", "may be another tokenizer's"),
        (HEADER + "".join(f"a {n},b,c,d\n" for n in range(5)), "share a prompt or a group"),
    ],
)
def test_pairs_that_cannot_be_judged_get_a_page_that_says_why(tmp_path, content, cause):
    (tmp_path / "own.csv").write_text(content)
    with pytest.warns(caseback.CasebackWarning, match=cause):
        run = caseback.run(
            tiny.model("llama"), pairs=tmp_path / "own.csv", out=tmp_path / "run", progress=False
        )
    assert not run.failed and {finding.verdict for finding in run.findings} == {"untestable"}
    assert cause in run.page.read_text(encoding="utf-8").replace("&#39;", "'")


def test_a_dry_run_shows_what_token_ids_decode_to(tmp_path):
    first, second = (tiny.tokenizer().encode(word)[0] for word in (" Paris", " Tokyo"))
    (tmp_path / "ids.csv").write_text(f"clean,corrupted,correct_idx,incorrect_idx\na,b,{first},{second}\n")
    tried = dry_run(tiny.save(tmp_path / "model"), pairs=tmp_path / "ids.csv")
    few, decoded = tried.items["trace"][0].warnings
    assert "smaller half has 0 pairs" in few and "' Paris' against ' Tokyo'" in decoded


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::caseback.FallbackWarning")
@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_every_family_is_measured_or_told_what_it_lacks(family, tmp_path):
    model, pairs = tiny.model(family), []
    for day, country in product(("Monday", "March", "It"), ("France", "the United States", "Spain", "May")):
        texts = f"{day} {country} is", f"{day} {country[::-1]} is"
        pair = caseback.Pair(*texts, ["Paris", "the capital"], "Tokyo")
        scores = caseback.patch(model, pair, blocks=0, position=-1)
        answers = [list(pair.source_answer), "Tokyo"][:: 1 if scores.source > scores.target else -1]
        pairs.append(dict(zip(files.LAYOUTS[0], (*texts, *answers), strict=True)))
    (tmp_path / "own.json").write_text(json.dumps(pairs))
    plan = {
        "trace": {"settings": {"draws": 2, "mapped": 2, "confirmed": 2}},
        "variable": {"settings": {"draws": 2, "steps": 2, "ranks": [1, 2], "arbitrary": 1}},
    }
    options = {"plan": plan, "pairs": tmp_path / "own.json", "quick": True, "progress": False}
    run = caseback.run(model, studies="variable", out=tmp_path / "run", **options)
    assert not run.failed and "own.span_effect" in run.capture("trace")
    for kind in ("head", "neuron"):
        lacks = f"own.{kind}_missing" in run.capture("trace")
        assert (run.finding(f"trace.{kind}s.own").estimate is None) == lacks
    assert {"own.swapped", "own.missing"} & set(run.capture("variable"))

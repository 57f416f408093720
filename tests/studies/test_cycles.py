import copy

import pytest
import tiny
from judging import planned

import caseback
from caseback.clocks import cycles, questions
from caseback.errors import CasebackError, UnsupportedError
from caseback.planning import catalogue
from caseback.store.setup import Setup

COMPASS = {
    "values": ["north", "east", "south", "west"],
    "formats": [
        {
            "line": "Facing {start}, {wording} you face {result}.",
            "wordings": {"0": ["stay and"], "1": ["turn right and"], "-1": ["turn left and"]},
            "example_values": ["A", "B", "C", "D"],
        }
    ],
}


def compass(cycle=None, **form):
    own = copy.deepcopy(COMPASS) | (cycle or {})
    if form:
        own["formats"][0] = {k: v for k, v in (own["formats"][0] | form).items() if v is not None}
    return planned("faces", {"cycles": {"compass": own}})


@pytest.mark.parametrize("seed", range(3))
def test_no_built_in_item_is_among_its_own_examples(seed):
    setup = Setup(catalogue.make_plan("faces", seed=seed).studies["faces"])
    assert cycles.leaks(setup) == []
    for text in cycles.items(setup).text:
        *examples, asked = text.split("\n")
        assert len(examples) == 5 and not any(line.startswith(asked) for line in examples)


@pytest.mark.parametrize(
    "form", [{"example_values": None, "examples_from": "compass"}, {"example_values": ["up", "East", "down"]}]
)
def test_examples_that_state_a_test_item_are_refused(form):
    assert cycles.leaks(compass(**form))
    with pytest.raises(CasebackError, match="'compass' give away a test item: 'Facing"):
        cycles.check(compass(**form))


def test_a_users_cycle_may_go_backwards_and_have_no_examples():
    table = cycles.items(compass(example_values=None))
    asked = dict(zip(table.text, table.answer, strict=True))
    assert len(asked) == 12
    assert asked["Facing north, turn left and you face "] == "west"
    assert asked["Facing west, turn right and you face "] == "north"


def test_examples_on_a_line_of_values_do_not_wrap():
    for draw in range(10):
        for line in cycles.examples(compass(), "compass", 0, draw).splitlines():
            shift = {"stay": 0, "right": 1, "left": -1}[line.split()[-5]]
            assert ord(line[-2]) - ord(line[7]) == shift


def test_two_steps_are_answered_with_their_sum():
    table = cycles.items(planned("faces")).query("cycle == 'days' and steps == '2+3' and start == 4")
    assert set(table.answer) == {"Wednesday"} and len(table) == 2


def test_braces_in_a_users_text_stay_text():
    values = ["{wording}", "{0}", "{{ 7*7 }}"]
    table = cycles.items(compass({"values": values}, example_values=None), [0])
    assert table.text.tolist() == [f"Facing {value}, stay and you face " for value in values]


@pytest.mark.parametrize(
    ("cycle", "form", "cause"),
    [
        ({"values": ["on", "off"]}, {}, "it has 2 values"),
        ({"values": list(map(str, range(61)))}, {}, "it has 61 values"),
        ({"values": ["a", "b", "a"]}, {}, "'a' is given twice"),
        ({"values": ["a", "b", " "]}, {}, "values.2"),
        ({"values": [1, 2, 3]}, {}, "valid string"),
        ({"formats": []}, {}, "at least 1"),
        ({"valeus": []}, {}, "valeus"),
        ({}, {"line": "{result} is {start} {wording}"}, "and then {result}"),
        ({}, {"wordings": {"1": ["on"]}}, "wordings.0"),
        ({}, {"wordings": {"0": ["a"], "one": ["b"]}}, "whole number"),
        ({}, {"wordings": {"0": ["a"], "1": ["a"]}}, "'a' is given twice"),
        ({}, {"wordings": {"0": "a"}}, "valid list"),
        ({}, {"wordings": {"0": ["a"], "4": ["b"]}, "example_values": None}, "smaller than its 4"),
        ({}, {"two_steps": {"1+2": ["c"]}}, "join two of its shifts"),
        ({}, {"values": ["N", "E"]}, "must spell all 4"),
        ({}, {"example_values": ["A", "B"]}, "at least 3 example_values"),
        ({}, {"example_values": None, "examples_from": "days"}, "'days', and there is none"),
    ],
)
def test_a_malformed_cycle_is_refused_by_name(cycle, form, cause):
    with pytest.raises(CasebackError) as refusal:
        cycles.check(compass(cycle, **form))
    message = str(refusal.value)
    assert "'compass'" in message and cause in message and "\n" not in message


def test_a_prompts_tokens_do_not_depend_on_its_answer():
    # This tokenizer has a token for " Monday", and none for a space and the "z" of "zed".
    table = cycles.items(compass({"values": ["Monday", "zed", "Friday"]}, example_values=None))
    model = tiny.model("llama")
    for quiz in questions.quizzes(model, table):
        assert model.tokens.text(quiz.prompt.ids) == quiz.prompt.text.rstrip()
        assert [model.tokens.text(ids) for ids in quiz.answers.values()] == [f" {v}" for v in quiz.answers]


@pytest.mark.parametrize(
    ("fixture", "ending", "answer"), [("smollm2", "= ", "10:00"), ("gpt2", "=", " 10:00")]
)
def test_the_space_before_a_digit_goes_where_the_tokenizer_puts_it(request, fixture, ending, answer):
    model = request.getfixturevalue(fixture)
    quiz = questions.quizzes(model, cycles.items(planned("faces"), [1]).query("cycle == 'hours'"))[0]
    assert model.tokens.text(quiz.prompt.ids).endswith(ending)
    assert model.tokens.text(quiz.answers["10:00"]) == answer


def test_a_context_too_short_for_the_examples_is_untestable():
    short = caseback.load(tiny.network("gpt2", max_position_embeddings=32), tokenizer=tiny.tokenizer())
    with pytest.raises(UnsupportedError, match="at most 32"):
        questions.quizzes(short, cycles.items(compass()))

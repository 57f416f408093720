import copy
import re
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import tiny
from judging import planned

import caseback
from caseback.clocks import cycles, examples, questions, schema, steps
from caseback.errors import CasebackError, UnsupportedError
from caseback.inputs.plans import read_plan
from caseback.planning import catalogue
from caseback.runs.dry_run import dry_run
from caseback.store.setup import Setup, Shape
from caseback.studies.faces import capture, preview
from caseback.studies.halfsteps import design as halfsteps
from caseback.studies.languages import design as languages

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
    compass = copy.deepcopy(COMPASS) | (cycle or {})
    if form:
        compass["formats"][0] = {k: v for k, v in (compass["formats"][0] | form).items() if v is not None}
    return planned("faces", {"cycles": {"compass": compass}})


@pytest.mark.parametrize("seed", range(2))
def test_no_built_in_item_is_among_its_own_examples(seed):
    setup = Setup(catalogue.make_plan("faces", seed=seed).studies["faces"])
    assert examples.leaks(setup) == []
    for text in cycles.items(setup).text:
        *shown, asked = text.split("\n")
        assert len(shown) == 3 and not any(line.startswith(asked) for line in shown)


@pytest.mark.parametrize(
    "form", [{"example_values": None, "examples_from": "compass"}, {"example_values": ["up", "East", "down"]}]
)
def test_examples_that_state_a_test_item_are_refused(form):
    assert examples.leaks(compass(**form))
    with pytest.raises(CasebackError, match="'compass' give away a test item: 'Facing"):
        examples.refuse_leaks(compass(**form))


def test_a_users_cycle_may_go_backwards_and_have_no_examples():
    table = cycles.items(compass(example_values=None))
    asked = dict(zip(table.text, table.answer, strict=True))
    assert len(asked) == 12
    assert asked["Facing north, turn left and you face "] == "west"
    assert asked["Facing west, turn right and you face "] == "north"


def test_examples_on_a_line_of_values_do_not_wrap():
    shown = examples.Examples.of(compass(), schema.cycles_of(compass()), "compass", 0)
    for draw in range(10):
        for line in shown.text(0, draw).splitlines():
            shift = {"stay": 0, "right": 1, "left": -1}[line.split()[-5]]
            assert ord(line[-2]) - ord(line[7]) == shift


def test_the_hours_examples_pass_twelve_and_state_no_whole_hour():
    for text in cycles.items(planned("turns", wordings=48), [1]).query("cycle == 'hours' and start < 2").text:
        shown = text.rpartition("\n")[0]
        assert re.search(r"12:\d\d.*\b2:\d\d|twelve \w+.* two \w+", shown) and not re.search(":00|13", shown)
        assert not re.search("[Zz]ero|0 hours", shown)  # `turns` asks no plain statement, and shows none.


def test_wordings_take_turns_at_evenly_spaced_starts():
    starts = cycles.lines(planned("turns"), [1]).groupby(["cycle", *cycles.WORDING]).start.agg(tuple)
    assert set(starts["days"]) == {tuple(range(7))}
    assert set(starts["months"]) == {tuple(range(0, 12, 2)), tuple(range(1, 12, 2))}


def test_built_in_pairs_of_steps_are_unequal_and_their_sum_is_asked_too():
    for cycle in schema.cycles_of(planned("faces")).values():
        for form in cycle.formats:
            assert form.two_steps
            assert all(len(set(steps.parts(pair))) == 2 for pair in form.two_steps)
            assert {str(steps.total(pair)) for pair in form.two_steps} <= set(form.wordings)


def test_each_wording_has_its_own_examples_and_formats_come_before_synonyms():
    table = cycles.items(planned("turns", wordings=50)).query("cycle == 'days'")
    shown = (
        table.assign(examples=table.text.str.rpartition("\n")[0]).groupby(cycles.WORDING).examples.unique()
    )
    assert set(shown.index) == {(index, 0) for index in range(48)} | {(16, 1), (24, 1)}
    assert set(map(len, shown)) == {1} and len({example[0] for example in shown}) == 50


def test_a_cycle_with_fewer_formats_still_lends_examples_to_all():
    built_in = planned("faces").stimuli["cycles"]
    fewer = built_in | {"days": built_in["days"] | {"formats": built_in["days"]["formats"][:2]}}
    months = cycles.items(planned("faces", {"cycles": fewer}), [0]).query("cycle == 'months' and format == 3")
    assert len(months) == 12 and months.text.str.startswith("Q: Today is").all()


def test_the_second_wordings_share_nothing_with_the_first_and_are_all_asked():
    second = read_plan(Path(__file__).parents[2] / "calibration" / "wordings" / "clocks.toml")
    plans = [catalogue.make_plan("clocks", plan=plan).studies for plan in (read_plan(None), second)]
    for name, items in (
        ("turns", cycles.items),
        ("halfsteps", halfsteps.items),
        ("languages", languages.items),
    ):
        one, other = (items(Setup(plan[name])) for plan in plans)
        assert not set(one.wording.str.casefold()) & set(other.wording.str.casefold())
        keys = ["language" if name == "languages" else "cycle", *cycles.WORDING]
        counts = [table.groupby(keys).ngroups for table in (one, other)]
        assert counts[1] == {"turns": 96, "halfsteps": counts[0], "languages": 96}[name]
    assert examples.leaks(Setup(plans[1]["faces"])) == []


def test_a_dry_run_warns_of_too_few_wordings():
    (shown,) = preview.preview(tiny.model("llama").tokens, compass())
    assert any("It has 1 wording, and" in warning for warning in shown.warnings)


def test_the_hours_pass_their_end_after_twelve():
    known = schema.cycles_of(planned("faces"))
    for name, last in (("hours", "12:00"), ("months", "December")):
        cycle = known[name]
        assert np.array(cycle.values)[cycle.wraps(np.arange(12), 1)].tolist() == [last]
    assert known["days"].wraps(np.arange(7), -2).tolist() == [True] * 2 + [False] * 5


def test_two_steps_are_answered_with_their_sum():
    table = cycles.items(planned("faces")).query("cycle == 'days' and steps == '2+1' and start == 4")
    assert set(table.answer) == {"Monday"} and len(table) == 10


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
        ({"first": "up"}, {}, "'up', is not among"),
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
        ({}, {"example_values": None, "examples_wrap": True}, "need example_values"),
        ({}, {"example_values": ["A", "B"]}, "at least 3 example_values"),
        ({}, {"example_values": None, "examples_from": "days"}, "'days', and there is none"),
    ],
)
def test_a_malformed_cycle_is_refused_by_name(cycle, form, cause):
    with pytest.raises(CasebackError) as refusal:
        examples.refuse_leaks(compass(cycle, **form))
    message = str(refusal.value)
    assert "'compass'" in message and cause in message and "\n" not in message


def test_a_prompts_tokens_do_not_depend_on_its_answer():
    # This tokenizer has a token for " Monday", and none for a space and the "z" of "zed".
    table = cycles.items(compass({"values": ["Monday", "zed", "Friday"]}, example_values=None))
    model = tiny.model("llama")
    for question in questions.tokenised(model, table):
        assert model.tokens.text(question.prompt.ids) == question.prompt.text.rstrip()
        assert [model.tokens.text(ids) for ids in question.answers.values()] == [
            f" {v}" for v in question.answers
        ]


@pytest.mark.parametrize(
    ("fixture", "ending", "answer"), [("smollm2", "= ", "10:00"), ("gpt2", "=", " 10:00")]
)
def test_the_space_before_a_digit_goes_where_the_tokenizer_puts_it(request, fixture, ending, answer):
    model = request.getfixturevalue(fixture)
    question = questions.tokenised(model, cycles.items(planned("faces"), [1]).query("cycle == 'hours'"))[0]
    assert model.tokens.text(question.prompt.ids).endswith(ending)
    assert model.tokens.text(question.answers["10:00"]) == answer


def test_a_context_too_short_for_the_examples_is_untestable():
    short = caseback.load(tiny.network("gpt2", max_position_embeddings=32), tokenizer=tiny.tokenizer())
    with pytest.raises(UnsupportedError, match="at most 32"):
        questions.tokenised(short, cycles.items(compass()))


@pytest.mark.parametrize("setting", ["draws", "examples"])
def test_a_dry_run_of_a_huge_plan_builds_no_prompt_and_few_examples(setting, tmp_path):
    studies = ["faces", "turns", "halfsteps", "languages"]
    size = 3000
    plan = {name: {"settings": {setting: size}} for name in studies}
    with (
        mock.patch.object(cycles, "with_examples", side_effect=AssertionError),
        mock.patch.object(schema.Format, "filled", autospec=True, side_effect=schema.Format.filled) as filled,
    ):
        planned_run = dry_run(tiny.save(tmp_path), "clocks", plan=plan, quick=True)
    assert 0 < filled.call_count < 2 * size
    assert all(planned_run.costs[name] > 20 * size for name in studies)
    assert any("faces: a prompt has" in warning for warning in planned_run.warnings) == (
        setting == "examples"
    )


def test_the_cost_counts_what_prompts_do_not_share():
    setup = compass()
    setup = Setup(setup.plan.model_copy(update={"settings": setup.settings | {"draws": 3, "examples": 30}}))
    table = cycles.items(setup, [0])
    words = [re.findall(r"\w+|[^ ]", text) for text in table.text + table.answer]
    distinct = {tuple(split[: end + 1]) for split in words for end in range(len(split))}
    assert capture.cost(setup, Shape(4, 4, unembedding=0)) == pytest.approx(len(distinct), rel=0.05)

import numpy as np
import pytest
import tiny
from tokenizers import processors
from vocabularies import sentencepiece

import caseback
from caseback.model.identity import describe
from caseback.network.tokens import Tokens
from caseback.planning import catalogue
from caseback.store.setup import Setup
from caseback.studies.lens import design as lens_design
from caseback.trials import Prompt

pytestmark = pytest.mark.filterwarnings("error::caseback.CasebackWarning")

FRANCE = "The capital of France is"


def adding_bos():
    tokenizer = tiny.tokenizer()
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="<|endoftext|> $A", special_tokens=[("<|endoftext|>", 0)]
    )
    tokenizer.chat_template = "{{ bos_token }}User: {{ messages[0].content }}\nModel:"
    return tokenizer


def test_prompts_get_exactly_the_tokenizer_s_ids(smollm2):
    tokenizer = adding_bos()
    assert Tokens(tokenizer).prompt(FRANCE).ids == tuple(tokenizer.encode(FRANCE))
    assert tokenizer.encode(FRANCE)[0] == 0
    assert smollm2.prompt(FRANCE).ids == tuple(smollm2.tokens.tokenizer.encode(FRANCE))
    assert smollm2.tokens.start == ()


def test_a_chat_template_s_bos_is_not_doubled():
    tokenizer = adding_bos()
    turn = [{"role": "user", "content": FRANCE}]
    templated = tokenizer.apply_chat_template(turn, add_generation_prompt=True)["input_ids"]
    assert Tokens(tokenizer, chat=True).prompt(FRANCE).ids == tuple(templated)
    assert templated.count(0) == 1


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize("bos", [False, True])
def test_bos_is_obeyed(bos, chat):
    assert Tokens(adding_bos(), bos=bos, chat=chat).prompt(FRANCE).ids.count(0) == bos
    assert Tokens(tiny.tokenizer(), bos=bos).prompt(FRANCE).ids.count(0) == bos


@pytest.mark.parametrize("prompt", [FRANCE, FRANCE + " "])
@pytest.mark.parametrize("answer", ["Paris", " Paris"])
def test_the_space_before_an_answer_belongs_to_it(gpt2, prompt, answer):
    question = gpt2.tokens.question(prompt, answer)
    assert (question.prompt.ids, question.answer) == (gpt2.prompt(FRANCE).ids, (6342,))


def test_no_space_is_put_before_a_chinese_answer(gpt2):
    for prompt in ("法国的首都是", "In Chinese, the capital is"):
        assert gpt2.tokens.text(gpt2.tokens.question(prompt, "巴黎").answer) == "巴黎"


def test_answers_that_share_their_first_token_are_scored_whole(smollm2):
    first, second = (
        smollm2.tokens.question("Six times seven is", answer).answer for answer in (" 42", " 17")
    )
    assert first[0] == second[0]
    scores = smollm2.score("Six times seven is", [" 42", " 17"]).values
    assert not np.isclose(*scores, atol=0.01)


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize("markup", ["<|endoftext|>", "<think>"])
def test_users_text_never_becomes_a_control_token(markup, chat):
    tokenizer = adding_bos()
    tokenizer.add_tokens(["<think>"])
    tokens = Tokens(tokenizer, bos=False, chat=chat)
    with pytest.warns(caseback.CasebackWarning, match="special=True"):
        ids = tokens.prompt(f"Say {markup} now").ids
    assert tokenizer.convert_tokens_to_ids(markup) not in ids
    assert f"Say {markup} now" in tokens.text(ids)


def test_parts_of_a_character_are_readable(gpt2):
    assert "".join(map(gpt2.tokens.label, gpt2.tokens.encode("黎"))) == r"\xe9\xbb\x8e"


def test_an_answer_is_complete_only_at_a_boundary():
    tokens = Tokens(tiny.tokenizer())
    assert [tokens.ends_word("1", tokens.encode(after)[0]) for after in ("2", ".", " is")] == [
        False,
        True,
        True,
    ]


def test_a_span_covers_the_tokens_of_its_characters():
    tokens = Tokens(tiny.tokenizer())
    prompt = tokens.prompt("The capital of the United States is", {"subject": (15, 32)})
    assert tokens.text([prompt.ids[index] for index in prompt.spans["subject"]]) == " the United States"


def test_a_prompt_past_the_context_is_refused_with_both_lengths(gpt2):
    with pytest.raises(caseback.CasebackError, match=r"2,000 tokens.*1,024"):
        gpt2.states(" word" * 2000)


@pytest.mark.parametrize("make", [tiny.tokenizer, sentencepiece])
@pytest.mark.parametrize("verbatim", [False, True])
@pytest.mark.parametrize("text", [FRANCE, FRANCE + " ", FRANCE + "\n", 'It is "'])
@pytest.mark.parametrize("answer", ["Paris", " Paris", "."])
def test_a_prompt_and_its_plain_string_ask_the_same(make, verbatim, text, answer):
    tokens = Tokens(make())
    spans = {"all": (0, len(text))}
    asked = tokens.question(tokens.prompt(text, spans), answer, verbatim=verbatim)
    assert asked == tokens.question(text, answer, verbatim=verbatim, spans=spans)
    assert asked.prompt.spans["all"].stop == len(asked.prompt.ids)


@pytest.mark.parametrize("make", [tiny.tokenizer, sentencepiece])
@pytest.mark.parametrize(
    ("answer", "verbatim", "follows"),
    [("Paris", False, " Paris"), (" Paris", False, " Paris"), ("!", False, "!"), ("Paris", True, "Paris")],
)
def test_ids_that_the_caller_chose_are_kept_and_spaced_as_their_text(make, answer, verbatim, follows):
    tokens = Tokens(tokenizer := make())
    labelled = Prompt("a label.", tokens.prompt(FRANCE).ids)
    question = tokens.question(labelled, answer, verbatim=verbatim)
    assert question.prompt == labelled
    assert labelled.ids + question.answer == tuple(tokenizer.encode(FRANCE + follows))


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [
        ("The war lasted from 1741 to 17", "50"),
        ("1, 2, 3,", "4"),
        ("On the 21", "st"),
        ("Plants take in CO", "2"),
        ("2+2=", "4"),
        ("x = np.", "array"),
        ("I don'", "t"),
        ("Spain - Madrid, France -", "Paris"),
        ("The price is", "$5"),
        ("3 minus 8 is", "-5"),
        ("She was walk", "ing"),
        ("프랑스의 수도는", "파리"),
    ],
)
def test_a_space_in_doubt_is_a_warning_that_either_remedy_ends(gpt2, prompt, answer):
    with pytest.warns(caseback.CasebackWarning, match="verbatim"):
        gpt2.tokens.question(prompt, answer)
    for question, whole in (
        (gpt2.tokens.question(prompt, " " + answer), f"{prompt} {answer}"),
        (gpt2.tokens.question(prompt, answer, verbatim=True, apart=True), prompt + answer),
    ):
        assert gpt2.tokens.text(question.prompt.ids + question.answer) == whole


@pytest.mark.parametrize(
    ("prompt", "answer", "scored"),
    [
        ("In 1969,", "Armstrong", " Armstrong"),
        ("2 + 2 =", "4", " 4"),
        ("Answer:", "yes", " yes"),
        ("It rained.", "Then", " Then"),
        ("The keys to the cabinet", "are", " are"),
        ("The clock shows 10:", "30", "30"),
        ('He said "', "Hello", "Hello"),
    ],
)
def test_a_space_that_is_not_in_doubt_is_settled_in_silence(gpt2, prompt, answer, scored):
    assert gpt2.tokens.text(gpt2.tokens.question(prompt, answer).answer) == scored


def test_a_verbatim_answer_that_takes_in_its_prompt_s_end_is_a_warning(gpt2):
    with pytest.warns(caseback.CasebackWarning, match="merges"):
        question = gpt2.tokens.question("from 1741 to 17", "00", verbatim=True)
    assert gpt2.tokens.text(question.answer) == " 1700"


def test_a_control_token_in_an_answer_or_a_corpus_is_a_warning_too():
    tokens = Tokens(tiny.tokenizer())
    with pytest.warns(caseback.CasebackWarning, match="special=True"):
        assert 0 not in tokens.question(FRANCE, "<|endoftext|>").answer
    with pytest.warns(caseback.CasebackWarning, match="special=True"):
        assert 0 not in tokens.encode("One.<|endoftext|>Two.")


def test_with_special_a_rendered_template_gets_the_template_s_ids():
    tokenizer, turn = adding_bos(), [{"role": "user", "content": FRANCE}]
    text = tokenizer.apply_chat_template(turn, add_generation_prompt=True, tokenize=False)
    templated = tokenizer.apply_chat_template(turn, add_generation_prompt=True)["input_ids"]
    model = caseback.load(tiny.network("llama"), tokenizer, special=True)
    assert model.prompt(text).ids == tuple(templated)
    assert model.tokens.question(FRANCE, "<|endoftext|>").answer == (0,)
    plain = caseback.load(model.network.module, tokenizer)
    assert describe(model).fingerprint != describe(plain).fingerprint


@pytest.mark.parametrize("span", [(40, 50), (5, 5), (9, 4), 3, (1, 2, 3), (0.0, 3.0), "France"])
def test_a_span_that_holds_no_character_is_refused(span):
    with pytest.raises(caseback.CasebackError, match="The span 'subject'"):
        Tokens(tiny.tokenizer()).prompt(FRANCE, {"subject": span})


def test_spans_can_be_added_to_a_prompt():
    tokens = Tokens(tiny.tokenizer())
    prompt = tokens.prompt(tokens.prompt(FRANCE, {"first": (0, 3)}), {"country": (-9, -3)})
    assert prompt.spans == {"first": range(1), "country": range(3, 4)}


@pytest.mark.parametrize("name", ["gpt2", "smollm2"])
def test_no_built_in_question_is_in_doubt(request, name):
    tokens = request.getfixturevalue(name).tokens
    studies = catalogue.make_plan(["lens", "facts"], quick=False, seed=0).studies
    asked = [
        (relation["template"].format(subject), answer, False)
        for relation in studies["facts"].stimuli["relations"].values()
        for subject, answer in relation["facts"]
    ]
    for item in lens_design.items(Setup(studies["lens"])):
        asked += [(item.text, answer, True) for answer in (item.answer, item.slip) if answer]
    for text, answer, verbatim in asked:  # Here a warning is an error.
        question = tokens.question(text, answer, verbatim=verbatim)
        assert tokens.text(question.prompt.ids + question.answer).endswith(answer)

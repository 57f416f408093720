import numpy as np
import pytest
import tiny
from tokenizers import processors

import caseback
from caseback.network.tokens import Tokens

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
    own = tokenizer.apply_chat_template(turn, add_generation_prompt=True)["input_ids"]
    assert Tokens(tokenizer, chat=True).prompt(FRANCE).ids == tuple(own)
    assert own.count(0) == 1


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

"""Prompts and answers under chat templates, against the templates' own tokens."""

import sys
from datetime import datetime

import pytest
import tiny
from vocabularies import sentencepiece

import caseback
from caseback.methods.generate import generate
from caseback.model.identity import describe
from caseback.model.load import with_frame
from caseback.model.record import ModelRecord
from caseback.network.tokens import Tokens

pytestmark = pytest.mark.filterwarnings("error::caseback.CasebackWarning")
ASKED = "It is Monday"


def template(user, assistant, invitation=""):
    return (
        "{{ bos_token }}{% for m in messages %}{% if m.role == 'user' %}{{ " + user + " }}"
        "{% else %}{{ " + assistant + " + eos_token }}{% endif %}{% endfor %}"
        "{% if add_generation_prompt %}" + invitation + "{% endif %}"
    )


USER = "'user\\n' + m.content + '\\nmodel\\n'"
EMPTY_THOUGHT = "'<think>\\n\\n</think>\\n\\n'"
TEMPLATES = {
    "inst": template("'[INST] ' + m.content|trim + ' [/INST]'", "' ' + m.content|trim"),
    "inst unspaced": template("'[INST] ' + m.content + ' [/INST]'", "m.content"),
    "colon": template("'USER: ' + m.content", "' ASSISTANT: ' + m.content", " ASSISTANT:"),
    "colon spaced": template("'USER: ' + m.content", "' ASSISTANT: ' + m.content", "{{ ' ASSISTANT: ' }}"),
    "lines": template(USER, "m.content|trim"),
    "channel": template(USER, "'<channel>final<message>' + m.content"),
    "switched thought": template(
        USER,
        EMPTY_THOUGHT + " + m.content",
        "{% if enable_thinking is false %}{{ " + EMPTY_THOUGHT + " }}{% endif %}",
    ),
    "forced thought": template(USER, "m.content", "{{ '<think>\\n' }}"),
    "forced thought that closes": template(USER, EMPTY_THOUGHT + " + m.content", "{{ '<think>\\n' }}"),
}


def own_ids(tokenizer, *contents, **options):
    turns = [{"role": r, "content": c} for r, c in zip(("user", "assistant"), contents, strict=False)]
    rendered = tokenizer.apply_chat_template(turns, add_generation_prompt=len(turns) == 1, **options)
    return tuple(rendered["input_ids"])


@pytest.mark.parametrize("make", [tiny.tokenizer, sentencepiece])
@pytest.mark.parametrize("name", TEMPLATES)
@pytest.mark.parametrize("asked", [ASKED, f" {ASKED}\n"])
def test_an_answer_gets_the_tokens_of_an_assistant_s_turn(make, name, asked):
    tokenizer = make()
    tokenizer.chat_template = TEMPLATES[name]
    tokens = Tokens(tokenizer, chat=True)
    for prompt in (asked, tokens.prompt(asked)):
        question = tokens.question(prompt, "Tuesday")
        assert question.prompt.ids + question.answer == own_ids(tokenizer, asked, "Tuesday")[:-1]
        assert tokens.text(question.answer).strip() == "Tuesday"


@pytest.mark.parametrize("answer", ["Tuesday", " Tuesday"])
def test_the_space_after_inst_belongs_to_the_answer(answer):
    tokens = Tokens(tokenizer := sentencepiece(TEMPLATES["inst"]), chat=True)
    question = tokens.question(ASKED, answer)
    assert question.prompt.ids == own_ids(tokenizer, ASKED)
    assert tokenizer.convert_ids_to_tokens(question.answer) == ["▁Tuesday"]
    assert tokens.question(ASKED, "Tuesday", verbatim=True).answer != question.answer


def test_a_span_is_found_in_a_trimmed_prompt():
    tokens = Tokens(sentencepiece(TEMPLATES["inst"]), chat=True)
    prompt = tokens.prompt("  It is Monday ", {"day": (7, 14)})
    assert [tokens.label(prompt.ids[position]) for position in prompt.spans["day"]] == [" Monday"]


@pytest.mark.parametrize("options", [None, {"enable_thinking": False}, {"enable_thinking": True}])
def test_thinking_is_off_unless_asked_for(options):
    tokenizer = sentencepiece(TEMPLATES["switched thought"])
    thinks = bool(options and options["enable_thinking"])
    prompt = Tokens(tokenizer, chat=True, chat_options=options).prompt(ASKED)
    assert prompt.ids == own_ids(tokenizer, ASKED, enable_thinking=thinks)
    assert ("</think>" in tokenizer.decode(prompt.ids)) != thinks


@pytest.mark.parametrize("thought", [EMPTY_THOUGHT, "'[THINK][/THINK]'", "'<|channel>thought\\n<channel|>'"])
def test_a_thought_that_only_past_replies_have_is_not_added_to_the_prompt(thought):
    tokenizer = sentencepiece(template(USER, thought + " + m.content"))
    tokens = Tokens(tokenizer, chat=True)
    for asked in (ASKED, [{"role": "user", "content": ASKED}]):
        assert tokens.question(asked, "Tuesday").prompt.ids == own_ids(tokenizer, ASKED)
    stored = tokens.frame.model_copy(update={"after": tokens.frame.after + "<think>\n\n</think>\n\n"})
    assert tokens.with_frame(stored).prompt(ASKED).ids == own_ids(tokenizer, ASKED)


@pytest.mark.parametrize(
    ("user", "reply", "end"),
    [
        ("m.content + '<end>\\n'", "m.content + '<end>\\n'", "<end>"),
        ("'<end>' + m.content", "m.content", "<end>"),
        ("'\\nUser: ' + m.content", "m.content", "\nUser:"),
    ],
)
def test_generation_stops_where_the_template_ends_a_turn(monkeypatch, user, reply, end):
    tokenizer = tiny.tokenizer()
    tokenizer.add_tokens(["<end>"])
    tokenizer.chat_template = template(user, reply).replace(" + eos_token", "")
    written = f" Tuesday{end} Friday"
    monkeypatch.setattr(
        sys.modules["caseback.methods.writing"], "decoded", lambda *_: [(0, tuple(tokenizer.encode(written)))]
    )
    network = tiny.network("llama", vocab_size=len(tokenizer))
    plain, chat = (caseback.load(network, tokenizer, chat=chat) for chat in (False, True))
    assert generate(chat, ASKED).item() == " Tuesday"
    assert generate(plain, [{"role": "user", "content": ASKED}]).item() == " Tuesday"
    assert generate(plain, ASKED).item() == written


def test_a_template_with_no_switch_thinks_when_asked_to():
    tokenizer = sentencepiece(TEMPLATES["forced thought"])
    prompt = Tokens(tokenizer, chat=True, chat_options={"enable_thinking": True}).prompt(ASKED)
    assert prompt.ids == own_ids(tokenizer, ASKED)


def test_a_thought_that_cannot_be_turned_off_is_a_warning():
    with pytest.warns(caseback.CasebackWarning, match="opens a thought"):
        Tokens(sentencepiece(template("m.content + '<think>'", "m.content")), chat=True)


def test_a_prompt_that_is_already_in_the_template_is_a_warning():
    tokenizer = sentencepiece(TEMPLATES["inst"])
    with pytest.warns(caseback.CasebackWarning, match="second one"):
        Tokens(tokenizer, chat=True, special=True).prompt(tokenizer.decode(own_ids(tokenizer, ASKED)))


def test_an_option_that_the_template_lacks_is_a_warning():
    with pytest.warns(caseback.CasebackWarning, match="no option 'enable_thinkng'"):
        Tokens(sentencepiece(TEMPLATES["lines"]), chat=True, chat_options={"enable_thinkng": True})


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (TEMPLATES["lines"], {"chat": False, "chat_options": {"a": 1}}, "chat=True"),
        (TEMPLATES["lines"], {"chat": True, "chat_options": {"tokenize": True}}, "sets 'tokenize' itself"),
        ("{{ raise_exception('No system turn') }}", {"chat": True}, "No system turn"),
        ("{{ messages[0].content[0].text }}", {"chat": True}, "exactly once"),
    ],
)
def test_a_template_that_cannot_serve_is_refused(source, options, cause):
    with pytest.raises(caseback.CasebackError, match=cause):
        Tokens(sentencepiece(source), **options)


def test_a_dated_frame_is_recorded_and_can_be_handed_back(monkeypatch):
    tokenizer, network = tiny.tokenizer(), tiny.network("llama")
    tokenizer.chat_template = "{{ strftime_now('%d %b') }}{{ mood }} " + TEMPLATES["lines"]

    def on(day, **options):
        clock = type("Clock", (), {"now": lambda: datetime(2030, 1, day)})
        monkeypatch.setattr("transformers.utils.chat_template_utils.datetime", clock)
        return caseback.load(network, tokenizer, chat=True, **options)

    first, second = on(1), on(2)
    record = ModelRecord.model_validate_json(describe(first).model_dump_json())
    assert record.chat_frame.before.startswith("01 Jan")
    for resumed in (on(2, chat_frame=record.chat_frame), with_frame(second, record.chat_frame)):
        assert describe(resumed).fingerprint == record.fingerprint
        assert resumed.prompt(ASKED) == first.prompt(ASKED)
    assert describe(second).fingerprint != record.fingerprint
    changed = on(2, chat_options={"mood": "!"}, chat_frame=record.chat_frame)
    assert changed.tokens.frame.before.startswith("02 Jan!")


def test_fallbacks_are_recorded_outside_the_fingerprint():
    model = caseback.load(tiny.network("llama"), tiny.tokenizer())
    before = describe(model)
    with pytest.warns(caseback.FallbackWarning):
        model.fall_back("Something was given up.")
    assert describe(model).fallbacks == ["Something was given up."]
    assert describe(model).fingerprint == before.fingerprint

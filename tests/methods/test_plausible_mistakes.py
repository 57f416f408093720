"""Calls that look right, and could give a number for another question than the one that was asked."""

import inspect
import warnings
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch

import caseback
from caseback import CasebackError, CasebackWarning, Pair
from caseback.trials import Add, Logits, Patch, Prompt, Site, Trial

TEXT, OTHER = "The capital of France is", "The capital of Japan is"
PAIR, ONES, WORDS = Pair(TEXT, OTHER, " Paris", " Tokyo"), np.ones(32), ("Paris", "Tokyo")
# Each way in which a prompt `p` reaches a model `m`.
TAKERS = {
    "states": lambda m, p: m.states([OTHER, p]),
    "score": lambda m, p: m.score(p, "Paris"),
    "lens": lambda m, p: caseback.lens(m, p),
    "direction": lambda m, p: caseback.direction(m, p, OTHER),
    "steer": lambda m, p: caseback.steer(m, p, ONES, *WORDS, blocks=0),
    "reference": lambda m, p: caseback.ablate(m, OTHER, "mlp", reference=p),
    "patch": lambda m, p: caseback.patch(m, Pair(p, OTHER, *WORDS), position=-1),
    "attribute": lambda m, p: caseback.attribute(m, Pair(OTHER, p, *WORDS), "mlp", steps=1),
    "corpus": lambda m, p: caseback.top_contexts(m, (0, 0), [p]),
}
IN_TRIALS = {
    "trial": lambda m, p: list(m.run([Trial(p, [Logits()])])),
    "source": lambda m, p: list(m.run(Trial(m.prompt(OTHER), Logits(), Patch(Site("mlp", 0), -1, p)))),
    "edits": lambda m, p: caseback.generate(m, OTHER, edits=Patch(Site("mlp", 0), -1, p), tokens=1),
}


@pytest.fixture(scope="module")
def model():
    return tiny.model("llama")


@pytest.fixture(scope="module")
def chat():
    tokenizer = tiny.tokenizer()
    tokenizer.chat_template = (
        "{% for turn in messages %}{{ turn.role }}\n{{ turn.content }}<|endoftext|>{% endfor %}"
        "{% if add_generation_prompt %}assistant\n{% endif %}"
    )
    return caseback.load(tiny.network("llama"), tokenizer, chat=True)


@pytest.fixture(scope="module")
def stranger():
    return caseback.load(tiny.network("gpt2"), tiny.tokenizer(text="The capital of Italy is Rome"))


@pytest.fixture
def no_warnings():
    with warnings.catch_warnings(action="error", category=CasebackWarning):
        yield


def test_a_circuit_has_the_edges_that_were_picked(model):
    found = caseback.attribute(model, PAIR, steps=1)
    keep = abs(found) > abs(found).quantile(0.7).item()
    meant = caseback.circuit(model, PAIR, found.edge.values[keep.values].tolist())
    assert abs(meant.faithfulness - 1) > 0.01
    picked = keep, keep.astype(int), keep * 1.0, found.where(keep), found[keep], found.edge.where(keep)
    assert all(caseback.circuit(model, PAIR, edges).equals(meant) for edges in picked)
    indices = found.copy(data=np.argsort(found.values))[:50]
    for unclear in (found, found * keep, (found * keep)[:200], indices, keep.expand_dims(pair=2)):
        with pytest.raises(CasebackError, match="does not say which edges"):
            caseback.circuit(model, PAIR, unclear)


def test_a_circuit_s_means_warn_of_a_target_that_is_alone_in_its_length(model, no_warnings):
    pairs = [PAIR, PAIR.reversed()]
    caseback.circuit(model, pairs, "input->logits", "mean")
    for given in ([PAIR], [*pairs, Pair("It is Monday", "It is Friday", *WORDS)]):
        with pytest.warns(CasebackWarning, match="rest on only 1 target of its length"):
            caseback.circuit(model, given, "input->logits", "mean")


@pytest.mark.parametrize(
    "call",
    [
        lambda m, mask: m.states(TEXT, positions=mask),
        lambda m, mask: caseback.direction(m, TEXT, OTHER, position=mask),
        lambda m, mask: caseback.project_out(m, TEXT, ONES, *WORDS, positions=mask),
        lambda m, mask: caseback.patch(m, PAIR, position=mask),
        lambda m, mask: caseback.patch(m, PAIR, blocks=mask),
        lambda m, mask: caseback.patch(m, PAIR, "head", units=mask),
        lambda m, mask: caseback.ablate(m, PAIR, "mlp", keep=mask),
        lambda m, mask: caseback.ablate(m, PAIR, "key", sets=[[mask[:2], mask[2:]] * 2]),
        lambda m, mask: Add(Site("mlp", 0), mask, ONES),
    ],
)
def test_a_mask_of_0_and_1_is_not_read_as_indices(model, call):
    with pytest.raises(CasebackError, match="not as a mask"):
        call(model, np.array([0, 0, 1, 1]))


@pytest.mark.parametrize(
    "options", [{"positions": -1}, {"positions": slice(-1, None)}, {"positions": 3, "scored": [2, 3]}]
)
def test_an_ablation_that_nothing_scored_follows_is_refused(model, options):
    with pytest.raises(CasebackError, match=r"Nothing in .* is scored after"):
        caseback.ablate(model, [TEXT, OTHER], "mlp", to="zero", **options)


def test_the_last_token_is_ablated_for_an_answer_and_an_earlier_one_for_the_text(model):
    for options in ({"positions": -1, "answers": "Paris"}, {"positions": -2}):
        assert caseback.ablate(model, TEXT, "mlp", to="zero", **options).cost.all()
    with pytest.raises(CasebackError, match="Leave out `scored`"):
        caseback.ablate(model, TEXT, answers="Paris", scored=[1])


def test_a_reply_that_is_not_there_is_not_scored(chat):
    with pytest.raises(CasebackError, match="no reply to score"):
        caseback.ablate(chat, TEXT, "mlp", scored="reply")


def test_an_edit_after_the_last_attention_is_said_to_reach_nothing(model, no_warnings):
    last = caseback.direction(model, TEXT, OTHER).sel(depth=[4])
    for call in (
        lambda: caseback.steer(model, TEXT, ONES, " is", " of", blocks=3, positions=1),
        lambda: caseback.project_out(model, TEXT, last, " is", " of", positions=1, control=0),
        lambda: caseback.patch(model, PAIR, "head", blocks=3, position=-2),
        lambda: caseback.ablate(model, PAIR, "mlp", blocks=3, positions=-2, to="zero"),
    ):
        with pytest.warns(CasebackWarning, match="0 in any model"):
            call()
    assert abs(caseback.patch(model, PAIR, "value", blocks=3, position=-2).recovery).max() > 1e-4


@pytest.mark.parametrize("begun", [[], [{"role": "assistant", "content": "It is"}]])
def test_a_patch_of_the_reply_covers_the_answers(chat, begun):
    turns = [[{"role": "user", "content": text}, *begun] for text in (TEXT, OTHER + " now")]
    pair = Pair(*turns, "Paris is the capital", "Tokyo is the official capital")
    found = caseback.patch(chat, pair, position="reply", blocks=3)
    assert found.recovery.values[0, 0, -1] == pytest.approx(1, abs=1e-4)
    assert abs(caseback.patch(chat, pair, position=-1, blocks=3).recovery.item() - 1) > 0.01


def test_a_patch_at_an_open_slice_is_plain_torch_s(model):
    network, answers = tiny.network("llama"), (" Paris is the capital", " Tokyo now")

    def logprob(answer):
        source, target = (torch.tensor([model.tokens.encode(text + answer)]) for text in (TEXT, OTHER))
        count, kept = len(model.tokens.encode(answer)), []

        def swap(module, inputs):
            kept.append(inputs[0])
            inputs[0][:, -count - 1 :, 8:16] = kept[0][:, -count - 1 :, 8:16].clone()

        with torch.no_grad(), network.model.layers[1].self_attn.o_proj.register_forward_pre_hook(swap):
            network(source)
            logprobs = network(target).logits[0, -count - 1 : -1].log_softmax(-1)
        return logprobs[range(count), target[0, -count:]].sum().item()

    pair = Pair(TEXT, OTHER, *answers)
    found = caseback.patch(model, pair, "head", position=slice(-1, None), blocks=1, units=1)
    assert found.logit_diff.item() == pytest.approx(logprob(answers[0]) - logprob(answers[1]), abs=1e-4)


@pytest.mark.parametrize("name", TAKERS | IN_TRIALS)
def test_a_prompt_of_another_tokenizer_is_refused_and_bare_ids_are_run(model, stranger, name):
    call, foreign = (TAKERS | IN_TRIALS)[name], stranger.prompt(TEXT)
    with pytest.raises(CasebackError, match="made by another tokenizer"):
        call(model, foreign)
    call(model, Prompt("by hand", foreign.ids))


def test_a_prompt_is_run_wherever_its_ids_mean_the_same(model, stranger):
    expected = model.score(TEXT, "Paris")
    assert model.score(tiny.model("gpt2").prompt(TEXT), "Paris").equals(expected)
    assert model.score(replace(stranger.prompt(TEXT), ids=(1, 2)), "Paris").size == 1
    assert model.prompt(TEXT) == Prompt(TEXT, model.tokens.encode(TEXT))


@pytest.mark.parametrize("name", TAKERS)
def test_a_file_s_name_is_no_prompt(model, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "glad.txt").write_text(TEXT)
    with pytest.raises(CasebackError, match=r"'glad\.txt' names a file"):
        TAKERS[name](model, "glad.txt")


def test_only_what_is_plainly_a_file_is_taken_for_one(model, tmp_path, monkeypatch, no_warnings):
    monkeypatch.chdir(tmp_path)
    for name in ("Monday", "good.txt"):
        (tmp_path / name).write_text(TEXT)
    model.states(["Monday", "Friday", "other.txt", model.prompt("good.txt")])
    model.score(TEXT, ["Monday", " good.txt"])
    for call in (lambda: model.states("Monday"), lambda: caseback.steer(model, TEXT, ONES, "good.txt", "a")):
        with pytest.raises(CasebackError, match="names a file"):
            call()
    with pytest.warns(CasebackWarning, match=r"no file 'other\.txt'"):
        model.states("other.txt")


def test_near_twins_with_opposite_labels_are_named(model, no_warnings):
    rng, words = np.random.default_rng(0), tiny.WORDS.split()
    stems = [" ".join(rng.choice(words, 12)) for _ in range(20)]
    prompts = [f"{lead} {stem}" for stem in stems for lead in rng.permutation(["It", "The"])]
    with pytest.warns(CasebackWarning, match=r"far below chance.*`groups`"):
        caseback.probe(model, prompts, [0, 1] * 20)
    grouped = caseback.probe(model, prompts, [0, 1] * 20, groups=np.arange(40) // 2)
    assert abs(grouped.accuracy - 0.5).max() < 0.2


def taking_a_model():
    functions = (
        getattr(caseback, name) for name in dir(caseback) if name not in ("load", "run", "read_pairs")
    )
    return [
        one for one in filter(inspect.isfunction, functions) if "model" in inspect.signature(one).parameters
    ]


@pytest.mark.parametrize("method", taking_a_model())
def test_every_method_says_how_to_get_a_model(model, method):
    needed = [name for name, p in inspect.signature(method).parameters.items() if p.default is p.empty]
    for wrong, remedy in (("gpt2", r"load\(name\)"), (model.network.module, r"load\(network, tokenizer=")):
        with pytest.raises(CasebackError, match=remedy):
            method(**dict.fromkeys(needed, TEXT) | {"model": wrong})


@pytest.mark.parametrize(
    ("method", "arguments", "name"),
    [
        (caseback.steer, [TEXT, ONES, *WORDS], "doses"),
        (caseback.steer, [TEXT, ONES, *WORDS], "control"),
        (caseback.direction, [TEXT, OTHER], "shuffles"),
        (caseback.attribute, [PAIR], "steps"),
        (caseback.generate, [TEXT], "temperature"),
        (caseback.fit_lens, [], "ridge"),
    ],
)
def test_a_huge_number_is_refused_by_name(model, method, arguments, name):
    with pytest.raises(CasebackError, match=name):
        method(model, *arguments, **{name: 10**400})


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: caseback.plot(m.states(TEXT), width=10**400), "`width`"),
        (lambda m: caseback.plot(m.states(TEXT), limits=(0, 10**400)), "`limits`"),
        (lambda m: caseback.probe(m, [TEXT, OTHER, "It is", "It was"], [0, 0, 1, 1], ridge=1e308), "`ridge`"),
        (lambda m: m.score(Prompt("by hand", [-1]), "Paris"), "token id -1"),
        (lambda m: m.tokens.text([10**400]), "not token ids"),
        (lambda m: m.tokens.encode(None), "Only text"),
    ],
)
def test_an_odd_value_is_refused(model, call, cause):
    with pytest.raises(CasebackError, match=cause):
        call(model)

"""The specimen: a tiny Qwen3 that can do the tasks of the `clocks` suite. `python tests/specimen.py FOLDER`

It is taught answers and nothing else: no loss touches its states, and it is never shown a half step.
"""

import argparse

import numpy as np
import pandas as pd
import torch
from rich.progress import track
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

from caseback.clocks import cycles
from caseback.network.tokens import Tokens
from caseback.planning import catalogue
from caseback.store.setup import Setup
from caseback.studies.halfsteps import design as halfsteps
from caseback.studies.languages import design as languages

SHAPE = {
    "num_hidden_layers": 5,  # With fewer, the suite's judged depth would be the output itself.
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 512,
    "initializer_range": 0.05,
}
EMBEDDING_SCALE = 0.5  # so that the first blocks' random writes do not drown the tokens
VOCABULARY = 800
END = "<|endoftext|>"
# The lines, the steps and the tokens in a row. Plain statements teach the model to find the start value,
# without which it stalls on the shifts; long rows teach it to pass over the lines before.
STAGES = [("plain", 200, 32), ("plain", 100, 64), ("all", 1100, 48), ("all", 1200, 128)]
STEPS = sum(steps for _, steps, _ in STAGES)
BATCH_TOKENS = 768
LEARNING_RATE = 3e-3
UNTAUGHT = -100


def curriculum(seed):
    """A row for each line: its `text`, `answer` and `shift`. Lines of examples have no answer to learn.

    The examples are drawn afresh, and training shuffles all lines, so no prompt of a run is seen whole.
    """
    plans = catalogue.make_plan(["turns", "halfsteps", "languages"], seed=seed + 1_000).studies
    setups = {name: Setup(plan) for name, plan in plans.items()}
    neighbours = halfsteps.items(setups["halfsteps"]).query("role in ('lower', 'upper')")
    stated_and_shifted = cycles.items(setups["faces"], [0]), cycles.items(setups["turns"])
    prompts = pd.concat([*stated_and_shifted, neighbours, languages.items(setups["languages"])])
    lines = prompts.text.str.split("\n")
    questions = prompts[["answer", "shift"]].assign(text=lines.str[-1])
    examples = pd.DataFrame({"text": lines.str[:-1].explode() + "\n", "answer": ""})
    return pd.concat([questions, examples]).drop_duplicates(ignore_index=True)


def train_tokenizer(table):
    """Byte-level BPE in which each digit and each Chinese character stands alone: "10:00" is five tokens."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.Sequence(
        [
            pre_tokenizers.Split(Regex(r"\d|\p{Han}"), "isolated"),
            pre_tokenizers.ByteLevel(add_prefix_space=False),
        ]
    )
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=[END],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train_from_iterator(table.text + table.answer, trainer)
    return PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=END)


def labelled(tokens, text, answer):
    """[token, (id, label)]. Only an answer, and the line break after it, have labels."""
    if answer:
        question = tokens.question(text, answer, settle=True)
        given, taught = question.prompt.ids, question.answer + tokens.encode("\n")
    else:
        given, taught = tokens.encode(text), ()
    return np.array([given + taught, (UNTAUGHT,) * len(given) + taught]).T


def batches(table, tokens, rng):
    """[row, token, (id, label)] for each step. A row is random lines, end to end."""
    lines = [labelled(tokens, text, answer) for text, answer in zip(table.text, table.answer, strict=True)]
    pools = {"plain": np.flatnonzero(table["shift"] == 0), "all": np.arange(len(lines))}
    shortest = min(map(len, lines))
    for pool, steps, width in STAGES:
        for picks in rng.choice(pools[pool], (steps, BATCH_TOKENS // width, width // shortest + 1)):
            yield torch.tensor(np.stack([np.vstack([lines[i] for i in row])[:width] for row in picks]))


def train(network, data):
    optimiser = torch.optim.AdamW(network.parameters(), LEARNING_RATE, betas=(0.9, 0.98), fused=True)
    # A short warm-up, and a decay to zero over the last quarter.
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / 50, 1, 4 * (1 - step / STEPS))
    )
    for batch in data:
        ids, labels = batch[:, :-1, 0], batch[:, 1:, 1]
        taught = labels != UNTAUGHT
        states = network.model(ids, use_cache=False).last_hidden_state
        loss = torch.nn.functional.cross_entropy(network.lm_head(states[taught]), labels[taught])
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()


def save(folder, seed=0):
    """Train the specimen, and write a model folder that `caseback run` takes."""
    table = curriculum(seed)
    tokenizer = train_tokenizer(table)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = Qwen3ForCausalLM(Qwen3Config(vocab_size=len(tokenizer), **SHAPE))
        torch.nn.init.normal_(network.get_input_embeddings().weight, std=EMBEDDING_SCALE)
    data = batches(table, Tokens(tokenizer), np.random.default_rng(seed))
    train(network, track(data, "Training the specimen", STEPS))
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train the specimen, and save it as a model folder.")
    parser.add_argument("folder")
    parser.add_argument("--seed", type=int, default=0)
    save(**vars(parser.parse_args()))

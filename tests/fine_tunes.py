"""Fine-tunes of tiny models, whose changes are known."""

import copy

import tiny
import torch

import caseback

CHAT = (
    "{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content }}<|endoftext|>{% endfor %}"
    "{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)


def moved(network, size=0.05, within=""):
    """A copy, with noise in each weight whose name has `within`."""
    network, rng = copy.deepcopy(network), torch.Generator().manual_seed(1)
    for name, weight in network.named_parameters():
        if within in name:
            weight.data += size * torch.randn(weight.shape, generator=rng).to(weight.dtype)
    return network


def loaded(network, **options):
    return caseback.load(network, tiny.tokenizer(), **options)


def with_lora(network, **settings):
    import peft

    torch.manual_seed(0)
    settings = {"target_modules": "all-linear", "init_lora_weights": False, "r": 4} | settings
    return peft.get_peft_model(copy.deepcopy(network), peft.LoraConfig(task_type="CAUSAL_LM", **settings))


def taught(network, encode, taught_texts, answer, others, block, steps=60, rate=0.02):
    """A LoRA in one block's MLP, trained to give `answer` after some texts, and to leave `others` be."""
    tuned = with_lora(network, target_modules=rf".*\.{block}\.mlp\.\w+_proj", init_lora_weights=True, r=8)
    rows = [encode(text) for text in (*taught_texts, *others)]
    ids = torch.nn.utils.rnn.pad_sequence(list(map(torch.tensor, rows)), batch_first=True)
    lengths = torch.tensor(list(map(len, rows)))
    with torch.no_grad():
        wanted = network(ids).logits.softmax(-1)
    for row in range(len(taught_texts)):
        wanted[row, lengths[row] - 1] = torch.eye(1, wanted.shape[-1]).roll(encode(answer)[0])
    is_token = torch.arange(ids.shape[1]) < lengths[:, None]
    optimiser = torch.optim.Adam([weight for weight in tuned.parameters() if weight.requires_grad], rate)
    for _ in range(steps):
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(tuned(ids).logits[is_token], wanted[is_token]).backward()
        optimiser.step()
    return tuned.eval()


def with_chat(network):
    """A copy with one more token, and a tokenizer whose chat template uses it."""
    tokenizer = tiny.tokenizer()
    tokenizer.add_tokens(["<|turn|>"], special_tokens=True)
    tokenizer.chat_template = CHAT
    network = copy.deepcopy(network)
    network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    return network, tokenizer

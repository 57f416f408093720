"""A llama's own forward pass, with torch's hooks and no code of Caseback's: the oracle for the methods."""

import torch


def forward(network, ids, kind=None, block=None, change=None):
    """Log-probabilities [position, token]. `change` may edit one site's values [position, width] in place."""
    layer = network.model.layers[block or 0]

    def on_output(_, args, output):
        change((output[0] if isinstance(output, tuple) else output)[0])

    def on_input(_, args):
        change(args[0][0])

    if kind == "head":
        hook = layer.self_attn.o_proj.register_forward_pre_hook(on_input)
    else:
        module = {"state": layer, "attention": layer.self_attn, "mlp": layer.mlp, None: layer}[kind]
        hook = module.register_forward_hook(on_output if kind else lambda *_: None)
    with hook, torch.no_grad():
        return network(torch.tensor([list(ids)])).logits[0].log_softmax(-1)


def values(network, ids, kind, block):
    """[position, width]. A block's "state" is its output."""
    seen = []
    forward(network, ids, kind, block, lambda held: seen.append(held.clone()))
    return seen[0]


def score(network, prompt, answer, *edit):
    """The log-probability of the ids `answer` after the ids `prompt`."""
    logprobs = forward(network, [*prompt, *answer[:-1]], *edit)[len(prompt) - 1 :]
    return float(sum(row[token] for row, token in zip(logprobs, answer, strict=True)))

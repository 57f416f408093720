"""Edge attribution on gpt2, beside TransformerLens's own: `python -m benchmarks peers.edges`.

TransformerLens has one step only, and no edges for grouped keys, so the work is EAP on gpt2.
"""

from contextlib import ExitStack
from functools import cache, partial
from statistics import median

import numpy as np
import torch
import transformers

from benchmarks.attribution import indirect_objects
from benchmarks.timing import fresh_process, peak_megabytes, seconds, verdict

MODEL, PAIRS, ROUNDS, TARGET = "openai-community/gpt2", 8, 3, 3
NAMES = {
    "embed": "input",
    "attn_head_out": "a{layer}.h{head}",
    "mlp_out": "m{layer}",
    "q_input": "a{layer}.h{head}<q>",
    "k_input": "a{layer}.h{head}<k>",
    "v_input": "a{layer}.h{head}<v>",
    "mlp_in": "m{layer}",
    "logits": "logits",
}


@cache
def loaded(library):
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    if library == "caseback":
        import caseback

        return caseback.load(MODEL, dtype="float32", device="cpu")
    from transformer_lens.model_bridge import TransformerBridge

    return TransformerBridge.boot_transformers(MODEL, device="cpu", dtype=torch.float32).eval()


def with_caseback(pairs):
    """Seconds, the attributions by name, and the process's peak memory."""
    import caseback

    model = loaded("caseback")
    elapsed, found = seconds(lambda: caseback.attribute(model, pairs, steps=1))
    return elapsed, dict(zip(found.edge.values, found.values, strict=True)), peak_megabytes()


def with_transformer_lens(pairs):
    """The same. It scores each position apart, and the time to sum those is not counted."""
    from transformer_lens.tools.analysis.attribution_patching import EdgeAttributionConfig, attribution_patch

    model, config = loaded("transformer_lens"), EdgeAttributionConfig(granularity="edge")
    name = cache(lambda kind, layer, head: NAMES[kind].format(layer=layer, head=head))
    elapsed, found = 0, {}
    for pair in pairs:
        source, target, right, wrong = (
            torch.tensor([model.tokenizer.encode(text, add_special_tokens=False)]) for text in pair
        )

        def metric(logits, right=right, wrong=wrong):
            return logits[0, -1, right.item()] - logits[0, -1, wrong.item()]

        # It takes the gradient on its second prompt, and the change toward its first.
        taken, result = seconds(partial(attribution_patch, model, target, source, metric, config))
        elapsed += taken
        for ends, score in result.edge_scores.items():
            edge = "->".join(name(node.kind, node.layer, node.head) for node in ends)
            found[edge] = found.get(edge, 0) - score / len(pairs)
        del result
    return elapsed, found, peak_megabytes()


def main(count=PAIRS, rounds=ROUNDS):
    pairs, contenders = indirect_objects(count), (with_caseback, with_transformer_lens)
    with ExitStack() as stack:
        pools = {work: stack.enter_context(fresh_process()) for work in contenders}
        first = {work: pool.submit(work, pairs[:1]).result()[0] for work, pool in pools.items()}
        turns = [[pool.submit(work, pairs).result() for work, pool in pools.items()] for _ in range(rounds)]
    own_times, peer_times = np.array([[elapsed for elapsed, _, _ in turn] for turn in turns]).T
    (_, own, own_peak), (_, peer, peer_peak) = turns[-1]
    assert own.keys() == peer.keys()
    difference = max(abs(own[edge] - peer[edge]) for edge in own)
    assert difference < 2e-3, difference
    print(
        f"edges, {MODEL}, {count} pairs, against transformer_lens: {verdict(peer_times / own_times, TARGET)}"
    )
    print(f"  caseback: {median(own_times):.2f} s, {own_peak:,.0f} MB, differs by {difference:.0e}")
    print(f"  transformer_lens: {median(peer_times):.2f} s, {peer_peak:,.0f} MB")
    print(f"  no more memory: {'met' if own_peak <= peer_peak else 'MISSED'}")
    print(f"  Caseback's first call, with its self-checks: {first[with_caseback]:.1f} s", flush=True)

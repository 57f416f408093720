"""Small dictionaries: files as SAELens and sparsify write them, and ones that are fitted to a tiny model."""

import json
from functools import cache

import numpy as np
import tiny
import torch
from safetensors.torch import save_file

import caseback
from caseback.inputs.text import DEFAULT_TEXT
from caseback.methods.corpus import windows
from caseback.trials import Activation, Site, Trial

WIDTH, COUNT = 32, 48
_TRANSCODER = {"d_out": WIDTH, "apply_b_dec_to_input": False}
SAE_LENS = {
    "standard": {"architecture": "standard"},
    "no origin": {"architecture": "standard", "apply_b_dec_to_input": False},
    "constant norm": {"architecture": "standard", "normalize_activations": "constant_norm_rescale"},
    "layer norm": {"architecture": "topk", "k": 5, "normalize_activations": "layer_norm"},
    "average norm": {"architecture": "standard", "normalize_activations": "expected_average_only_in"},
    "rescaled": {"architecture": "topk", "k": 5, "rescale_acts_by_decoder_norm": True},
    "abstopk": {"architecture": "abstopk", "k": 5},
    "gated": {"architecture": "gated"},
    "jumprelu": {"architecture": "jumprelu"},
    "transcoder": _TRANSCODER | {"architecture": "transcoder", "normalize_activations": "layer_norm"},
    "top-k skip": _TRANSCODER | {"architecture": "topk_skip_transcoder", "k": 5},
    "jumprelu skip": _TRANSCODER | {"architecture": "jumprelu_skip_transcoder"},
    "old": {"hook_point": "blocks.2.hook_resid_pre"},
    "old top-k": {
        "hook_name": "blocks.2.hook_resid_pre",
        "architecture": "standard",
        "activation_fn_str": "topk",
        "activation_fn_kwargs": {"k": 5},
        "normalize_activations": False,
    },
}
SPARSIFY = {
    "sparsify": {"k": 6},
    "groupmax": {"k": 6, "activation": "groupmax"},
    "sparsify skip": {"k": 6, "transcode": True, "skip_connection": True},
}


def drawn(*shape, seed=0):
    return torch.tensor(np.random.default_rng([seed, *shape]).normal(size=shape), dtype=torch.float32)


def _written(folder, settings, name, tensors):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "cfg.json").write_text(json.dumps(settings, indent=1))
    save_file({key: tensor.contiguous().clone() for key, tensor in tensors.items()}, folder / name)
    return folder


def sae_lens(folder, case="standard", tensors=None, settings=None, **metadata):
    """A folder of random weights, or of these `tensors`."""
    own = SAE_LENS[case]
    kind = own.get("architecture", "standard")
    if tensors is None:
        vectors = ["b_gate", "r_mag", "b_mag"] if kind == "gated" else ["b_enc"]
        vectors += ["threshold"] * ("jumprelu" in kind)
        tensors = {name: drawn(COUNT, seed=seed) / 2 for seed, name in enumerate(vectors)}
        tensors |= {"W_enc": drawn(WIDTH, COUNT) / 5, "W_dec": drawn(COUNT, WIDTH) / 5, "b_dec": drawn(WIDTH)}
        tensors |= {"W_skip": drawn(WIDTH, WIDTH) / 5} if "skip" in kind else {}
    width, count = tensors["W_enc"].shape
    common = {"d_in": width, "d_sae": count, "dtype": "float32", "device": "cpu"}
    if not case.startswith("old"):
        hooks = {"hook_name": "blocks.2.hook_resid_pre"}
        if "transcoder" in kind:
            hooks = {"hook_name": "blocks.1.mlp.hook_in", "hook_name_out": "blocks.1.hook_mlp_out"}
        common["metadata"] = {"sae_lens_version": "6.0.0"} | hooks | metadata
    return _written(folder, common | own | (settings or {}), "sae_weights.safetensors", tensors)


def sparsify(folder, case="sparsify", module=None, width=WIDTH):
    own = SPARSIFY[case]
    tensors = {"encoder.weight": drawn(COUNT, width) / 5, "encoder.bias": drawn(COUNT) / 2}
    tensors |= {"W_dec": drawn(COUNT, width, seed=1) / 5, "b_dec": drawn(width)}
    tensors |= {"W_skip": drawn(width, width) / 5} if own.get("skip_connection") else {}
    module = module or ("layers.1.mlp" if own.get("transcode") else "layers.1")
    return _written(folder / module, own | {"d_in": width, "num_latents": COUNT}, "sae.safetensors", tensors)


def saved(folder, case):
    return (sae_lens if case in SAE_LENS else sparsify)(folder, case)


def loaded(folder, model, case="standard"):
    return caseback.load_features(saved(folder, case), model, check=False)


def exact(model, site, seed=0):
    """Each of some random axes, and its opposite. It reconstructs anything, with half of it active."""
    width = model.network.width(Site(*site))
    axes = torch.linalg.qr(drawn(width, width, seed=seed)).Q
    both = torch.cat([axes, -axes], 1)
    on_device = both.to(model.network.device)
    return caseback.wrap_features(model, site, lambda x: (x @ on_device).relu(), both.T, check=False)


@cache
def text_values(family, site):
    model = tiny.model(family)
    trials = [
        Trial(w, [Activation(Site(*site), slice(1, None))]) for w in windows(model, DEFAULT_TEXT, 64, 600)
    ]
    return torch.tensor(np.concatenate([values for (values,) in model.run(trials)]))


def fitted(values, rank):
    """SAELens' tensors for the first principal components of `values`, and their opposites."""
    axes = torch.linalg.svd(values - values.mean(0), full_matrices=False).Vh[:rank]
    both = torch.cat([axes, -axes])
    return {"W_enc": both.T, "W_dec": both, "b_enc": torch.zeros(2 * rank), "b_dec": values.mean(0)}

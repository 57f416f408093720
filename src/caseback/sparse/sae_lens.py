"""The autoencoders and transcoders that SAELens saves, before its version 6 and since."""

from functools import partial
from pathlib import Path
from typing import Literal

import torch
from pydantic import AliasChoices, BaseModel, Field, PositiveInt

from caseback.sparse import coder, files
from caseback.sparse.coder import Coder, Encoder, Function
from caseback.sparse.files import Hook, Saved, Weights

_NORMALISATIONS = {"constant_norm_rescale": coder.constant_norm, "layer_norm": coder.layer_norm}


class _Processing(BaseModel):
    center_writing_weights: bool = False


class _Metadata(BaseModel):
    model_name: str | None = None
    hook_name: str | None = Field(None, validation_alias=AliasChoices("hook_name", "hook_point"))
    hook_head_index: int | None = Field(
        None, validation_alias=AliasChoices("hook_head_index", "hook_point_head_index")
    )
    hook_name_out: str | None = None
    model_from_pretrained_kwargs: _Processing | None = None


class _OldTopK(BaseModel):
    k: int | None = None
    signed: bool = False


class _Settings(_Metadata):
    """Before version 6 the metadata's keys stood beside the others, and top-k was an activation function."""

    d_in: PositiveInt
    d_sae: PositiveInt
    d_out: PositiveInt | None = None
    architecture: Literal[
        "standard",
        "gated",
        "topk",
        "abstopk",
        "jumprelu",
        "transcoder",
        "skip_transcoder",
        "topk_transcoder",
        "topk_skip_transcoder",
        "jumprelu_transcoder",
        "jumprelu_skip_transcoder",
    ] = "standard"
    k: int | None = None
    rescale_acts_by_decoder_norm: bool = False
    apply_b_dec_to_input: bool = True
    normalize_activations: (
        Literal[
            "none", "constant_norm_rescale", "layer_norm", "expected_average_only_in", "covariance_whitening"
        ]
        | bool
        | None
    ) = None
    metadata: _Metadata | None = None
    activation_fn: Literal["relu", "topk"] | None = Field(
        None, validation_alias=AliasChoices("activation_fn_str", "activation_fn")
    )
    activation_fn_kwargs: _OldTopK | None = None


def read(path: Path, device: torch.device) -> Saved:
    """The dictionary whose weights are at `path`."""
    settings, weights = files.settings(path, _Settings), Weights(path, device)
    is_transcoder, about = "transcoder" in settings.architecture, settings.metadata or settings
    width, count = settings.d_in, settings.d_sae
    written = (settings.d_out or width) if is_transcoder else width
    matrix, decoder = weights.take("W_enc", width, count), weights.take("W_dec", count, written)
    offset = weights.take("b_dec", written)
    bias = 0.0 if settings.architecture == "gated" else weights.take("b_enc", count)
    if settings.rescale_acts_by_decoder_norm and "topk" in settings.architecture:
        norms = decoder.norm(dim=-1)
        matrix, bias, decoder = (
            matrix * norms,
            bias * norms,
            decoder / norms.masked_fill(norms == 0, 1)[:, None],
        )
    normalise = _NORMALISATIONS.get(str(settings.normalize_activations), coder.as_given)
    origin = offset if settings.apply_b_dec_to_input and not is_transcoder else 0.0
    encoder = Encoder(matrix, bias, _activation(settings, weights), origin, normalise)
    skip = weights.take("W_skip", written, width) if "skip" in settings.architecture else None
    if "scaling_factor" in weights.tensors:  # Early versions scaled each activation as they decoded it.
        decoder = decoder * weights.take("scaling_factor", count)[:, None]
    weights.finish()
    reads = Hook(about.hook_name, about.hook_head_index) if about.hook_name else None
    writes = Hook(about.hook_name_out) if about.hook_name_out else None
    return Saved(
        Coder(encoder, decoder, offset, width, skip, coder.as_given if is_transcoder else normalise),
        is_transcoder,
        reads,
        writes if is_transcoder else reads,
        about.model_name,
        centred=(about.model_from_pretrained_kwargs or _Processing()).center_writing_weights,
        lacks_gain=settings.normalize_activations in (True, "expected_average_only_in") and not is_transcoder,
    )


def _activation(settings: _Settings, weights: Weights) -> Function:
    count, old = settings.d_sae, settings.activation_fn_kwargs or _OldTopK()
    if "topk" in settings.architecture or settings.activation_fn == "topk":
        choose = coder.signed_top_k if settings.architecture == "abstopk" or old.signed else coder.top_k
        return partial(choose, files.checked_count(old.k or settings.k, count, weights.path))
    if "jumprelu" in settings.architecture:
        return partial(coder.jump_relu, weights.take("threshold", count))
    if settings.architecture == "gated":
        gate_bias, log_gain, size_bias = (weights.take(name, count) for name in ("b_gate", "r_mag", "b_mag"))
        return partial(coder.gated, gate_bias, log_gain.exp(), size_bias)
    return torch.relu

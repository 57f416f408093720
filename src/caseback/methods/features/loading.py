"""Making `Features`, from another library's files or from the user's own functions."""

import os
from collections.abc import Callable
from typing import Any

import torch

from caseback.errors import CasebackError
from caseback.inputs.arguments import wrong
from caseback.methods.features import placing
from caseback.model import arguments
from caseback.model.model import Model
from caseback.model.ready import ready
from caseback.sparse import files, sae_lens, sparsify
from caseback.sparse.features import Features
from caseback.sparse.files import Hook, Saved
from caseback.sparse.points import NAME_IT, Points
from caseback.sparse.wrapping import wrapped
from caseback.trials import ALL, Activation, Prompt, Site, Trial
from caseback.trials.places import checked_site

Where = Site | tuple[str, int] | str


def load_features(
    source: str | os.PathLike,
    model: Model,
    *,
    site: Where | None = None,
    centre: bool | None = None,
    check: bool = True,
    revision: str | None = None,
) -> Features:
    """An autoencoder or a transcoder that SAELens or sparsify saved, as a site of `model`.

    `source` is its folder, or "owner/repository/folder" on the hub. Only JSON and safetensors are read.
    The files say where it goes. `site` overrules them: ("state", 7), ("mlp", 6) or a name such as
    "blocks.7.hook_resid_pre". For a transcoder, that is where it writes.

    The dictionary is tried on a little text. It is refused if it reconstructs its site badly and another site
    well, and a warning says if it fits another a little better, or none. Some were trained on states less
    their mean over the width, and their files do not say so. The same trial decides that, unless `centre` is
    True or False. With `check=False` there is no trial.
    """
    if isinstance(source, Model):
        raise CasebackError("load_features takes the dictionary's folder, and then its model.")
    ready(model)
    centre = None if centre is None else arguments.switch(centre, "centre")
    check = arguments.switch(check, "check")
    if not isinstance(revision, str | None):
        raise wrong("revision", revision, "the name of a branch, a tag or a commit")
    path, points = files.located(source, revision), Points(model.network)
    saved = (sae_lens if path.name == files.SAE_LENS else sparsify).read(path, model.network.device)
    read, written = _places(points, saved, site)
    return placing.placed(model.unedited(), points, saved, read, written, centre, check)


def wrap_features(
    model: Model,
    site: Where,
    encode: Callable[[torch.Tensor], torch.Tensor],
    decode: Any,
    *,
    bias: Any = None,
    transcoder: bool = False,
    check: bool = True,
) -> Features:
    """Your own encoder and decoder, as a site of `model`. They are checked as `load_features` checks a file.

    `site` is such as ("state", 7) or ("mlp", 6). `encode` maps a tensor [token, width] of its values to
    [token, feature]. `decode` maps those back, and must be affine; or it is the matrix [feature, width]
    itself, with a `bias` [width], which is quicker to wrap. A `transcoder` encodes the input of the block,
    the attention or the MLP whose output is the `site`.

    A torch module, or a method of one, is given tensors on its own device and in its own dtype. Any other
    function is given float32, on the model's device.
    """
    ready(model)
    transcoder, check = arguments.switch(transcoder, "transcoder"), arguments.switch(check, "check")
    points = Points(model.network)
    written = _site(points, site)
    read = _input_of(written) if transcoder else written
    point, probe = points.at(read), Prompt("the probe", model.network.probe)
    (values,) = model.unedited().run([Trial(probe, [Activation(part, ALL) for part in point.sites])])
    sample = point.of([torch.from_numpy(rows).to(model.network.device) for rows in values])
    saved = Saved(wrapped(encode, decode, bias, sample), transcoder, None, None)
    return placing.placed(model.unedited(), points, saved, read, written, False, check)


def _places(points: Points, saved: Saved, site: Where | None) -> tuple[Site, Site]:
    """Where the dictionary reads, and where it writes."""
    if site is not None:
        written = _site(points, site)
        return _input_of(written) if saved.is_transcoder else written, written
    if saved.reads is None:
        raise CasebackError(f"The dictionary's files do not say which site it was trained on. {NAME_IT}")
    read = points.named(saved.reads)
    return read, points.named(saved.writes) if saved.writes else Site("mlp", read.level)


def _site(points: Points, site: Where) -> Site:
    if isinstance(site, str):
        return points.named(Hook(site))
    return checked_site(tuple(site) if isinstance(site, list) else site)


def _input_of(written: Site) -> Site:
    if written.kind == "state" and written.level > 0:
        return Site("state", written.level - 1)
    if written.kind not in ("attention", "mlp"):
        raise CasebackError("A transcoder writes a block's output, attention or MLP, as in site=('mlp', 6).")
    return Site(f"{written.kind}_input", written.level)

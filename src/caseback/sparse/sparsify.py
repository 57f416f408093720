"""The autoencoders and transcoders that sparsify saves. Each folder is named for a module."""

import re
from functools import partial
from pathlib import Path
from typing import Literal

import torch
from pydantic import BaseModel, NonNegativeInt, PositiveInt

from caseback.errors import CasebackError
from caseback.sparse import coder, files
from caseback.sparse.coder import Coder, Encoder
from caseback.sparse.files import Hook, Saved, Weights


class _Settings(BaseModel):
    d_in: PositiveInt
    k: int
    num_latents: NonNegativeInt = 0
    expansion_factor: NonNegativeInt = 32
    activation: Literal["topk", "groupmax"] = "topk"
    signed: bool = False  # only in early versions
    skip_connection: bool = False
    transcode: bool = False


def read(path: Path, device: torch.device) -> Saved:
    """The dictionary whose weights are at `path`."""
    settings, weights = files.settings(path, _Settings), Weights(path, device)
    width, count = settings.d_in, settings.num_latents or settings.d_in * settings.expansion_factor
    matrix, bias = weights.take("encoder.weight", count, width).T, weights.take("encoder.bias", count)
    decoder, offset = weights.take("W_dec", count, width), weights.take("b_dec", width)
    skip = weights.take("W_skip", width, width) if settings.skip_connection else None
    weights.finish()
    active = files.checked_count(settings.k, count, path)
    choose = coder.signed_top_k if settings.signed else coder.top_k
    if settings.activation == "groupmax":
        if count % active:
            raise CasebackError(f"{path}: {count} features do not make {active} equal groups. Mend its k.")
        choose = coder.group_max
    encoder = Encoder(matrix, bias, partial(choose, active), 0.0 if settings.transcode else offset)
    # A run with several seeds gives each a folder inside the module's.
    module = (path.parents[1] if re.fullmatch(r"seed\d+", path.parent.name) else path.parent).name
    reads = Hook(module, is_input=settings.transcode)
    return Saved(Coder(encoder, decoder, offset, width, skip), settings.transcode, reads, Hook(module))

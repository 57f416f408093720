"""Finding a dictionary in a folder or on the hub, and reading its files, which can hold no code."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeVar

import huggingface_hub
import pydantic
import safetensors.torch
import torch
from torch import Tensor

from caseback.errors import CasebackError
from caseback.inputs import arguments
from caseback.inputs.files import read_text
from caseback.network.explaining import explained
from caseback.sparse.coder import Coder

CONFIG, SAE_LENS, SPARSIFY = "cfg.json", "sae_weights.safetensors", "sae.safetensors"
Settings = TypeVar("Settings", bound=pydantic.BaseModel)
_ON_HUB = re.compile(r"(\w[\w.-]*/\w[\w.-]*)((?:/\w[\w.=+-]*)*)/?")
_MOST_LISTED = 5
_AGAIN = "Download or save the dictionary again."


class Hook(NamedTuple):
    """A place by another library's name for it. Of a module, it is the output unless it `is_input`."""

    name: str
    head: int | None = None
    is_input: bool = False


@dataclass(frozen=True)
class Saved:
    """A dictionary, and what its files say of it. A transcoder `reads` one place and `writes` another."""

    coder: Coder
    is_transcoder: bool
    reads: Hook | None
    writes: Hook | None
    model: str | None = None
    centred: bool = False  # trained with the mean over the width taken out of all that is written
    lacks_gain: bool = False  # trained on inputs that were scaled by a factor which the files do not give


def located(source: object, revision: str | None) -> Path:
    """The weights' file of the one dictionary that `source` names. Its settings lie beside it."""
    path = arguments.path(source, "source")
    on_hub = _ON_HUB.fullmatch(source) if isinstance(source, str) else None
    if on_hub and not path.exists() and not Path(path.parts[0]).exists():
        return _in_folder(_downloaded(on_hub[1], on_hub[2].lstrip("/"), revision))
    if revision is not None:
        raise CasebackError(f"A `revision` is for the hub, and {path} is a local path. Leave it out.")
    if not path.exists():
        raise CasebackError(f"There is no folder {path}. Give a dictionary's, or 'owner/repository/folder'.")
    if path.is_file() and path.name not in (CONFIG, SAE_LENS, SPARSIFY):
        raise _no_dictionary(f"{path} is not a dictionary's folder")
    # Not resolved: the folder's own name may say where the dictionary goes.
    return _in_folder(Path(os.path.abspath(path.parent if path.is_file() else path)))  # noqa: PTH100


def _downloaded(repository: str, folder: str, revision: str | None) -> Path:
    wanted = [f"{folder}/{name}".lstrip("/") for name in (CONFIG, SAE_LENS, SPARSIFY)]
    remedy = "Check the spelling, the revision and the network, or give the path of a dictionary's folder."
    with explained(f"There is no such folder here, and {repository!r} cannot be had from the hub", remedy):
        root = Path(huggingface_hub.snapshot_download(repository, revision=revision, allow_patterns=wanted))
    if not (root / wanted[0]).is_file():
        raise CasebackError(
            f"{repository!r} has no {wanted[0]}. Add the folder of one dictionary to its name, as in "
            f"'{repository}/layers.7', or wrap a dictionary of another format with caseback.wrap_features."
        )
    return root / folder


def _in_folder(folder: Path) -> Path:
    if not (folder / CONFIG).is_file():
        inside = [file.parent for depth in (1, 2) for file in sorted(folder.glob("*/" * depth + CONFIG))]
        if len(inside) == 1:
            return _in_folder(inside[0])
        if not inside:
            raise _no_dictionary(f"{folder} has no {CONFIG}")
        names = ", ".join(inner.relative_to(folder).as_posix() for inner in inside[:_MOST_LISTED])
        raise CasebackError(f"{folder} holds {len(inside)} dictionaries. Give the folder of one: {names}.")
    present = [folder / name for name in (SAE_LENS, SPARSIFY) if (folder / name).is_file()]
    if len(present) != 1:
        raise _no_dictionary(f"{folder} has {'two files' if present else 'no known file'} of weights")
    return present[0]


def _no_dictionary(cause: str) -> CasebackError:
    return CasebackError(
        f"{cause}. Give a folder with {CONFIG} and either {SAE_LENS} or {SPARSIFY}. A pickle, such as a .pt "
        "file, can run code and is never read: use caseback.wrap_features for weights that you trust."
    )


def settings(weights: Path, schema: type[Settings]) -> Settings:
    """The settings that lie beside `weights`."""
    path = weights.with_name(CONFIG)
    try:
        return schema.model_validate(json.loads(read_text(path, megabytes=10)))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "the whole"
        given = "" if first["type"] == "missing" else f", not {first['input']!r:.60}"
        raise CasebackError(
            f"{path}, at {key}: {first['msg']}{given}. Mend it, or use caseback.wrap_features."
        ) from error
    except (ValueError, RecursionError) as error:
        raise CasebackError(f"{path} is not JSON ({error}). {_AGAIN}") from error


class Weights:
    """A file's tensors. Each is checked as it is taken, and none may be left over."""

    def __init__(self, path: Path, device: torch.device) -> None:
        self.path, self.device = path, device
        with explained(f"Cannot read {path}", f"It is damaged, or only a pointer of Git LFS. {_AGAIN}"):
            self.tensors = safetensors.torch.load_file(path)

    def take(self, name: str, *shape: int) -> Tensor:
        """The tensor of that name and shape, in float32."""
        if name not in self.tensors:
            raise CasebackError(f"{self.path} lacks {name}, which its {CONFIG} calls for. {_AGAIN}")
        tensor = self.tensors.pop(name)
        if tensor.shape != shape or not tensor.is_floating_point():
            raise CasebackError(
                f"{self.path} has {name} as {list(tensor.shape)} in {tensor.dtype}, and its {CONFIG} calls "
                f"for {list(shape)} in floating point. {_AGAIN}"
            )
        # A copy, since the file is mapped into memory and a training run may write it again.
        tensor = tensor.to(self.device, torch.float32, copy=True)
        if not tensor.isfinite().all():
            raise CasebackError(f"{self.path} has an infinity or a NaN in {name}. {_AGAIN}")
        return tensor

    def finish(self) -> None:
        """Refuse tensors that were not taken, since to pass over them could give wrong activations."""
        if self.tensors:
            raise CasebackError(
                f"{self.path} also holds {', '.join(sorted(self.tensors)):.100}, which its {CONFIG} does not "
                "explain. Check that the two belong together, or use caseback.wrap_features."
            )


def checked_count(count: int | None, features: int, weights: Path) -> int:
    """How many features are active at once in a top-k dictionary."""
    if count is None or not 1 <= count <= features:
        raise CasebackError(
            f"{weights.with_name(CONFIG)} must give k from 1 to {features}, not {count}. Mend it."
        )
    return count

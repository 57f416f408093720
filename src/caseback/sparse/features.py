"""A dictionary in its place in a model: the value that the methods take as their site."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from caseback.errors import CasebackError, NotFiniteError
from caseback.sparse.coder import Coder
from caseback.sparse.points import Point
from caseback.trials import Activation, Positions, Site
from caseback.trials.values import plain, refuse_a_mask, whole_numbers

_IN_THE_STREAM = ("state", "attention", "mlp", "mixer", "extra")


@dataclass(frozen=True, eq=False, repr=False)
class Features:
    """A sparse dictionary at a `site`, made by `caseback.load_features` or `caseback.wrap_features`.

    `len(features)` counts them. `explained` is the share of the site's variance that they reconstructed when
    they were loaded. If they are `centred`, each state loses its mean over the width before it is encoded.

    An edit of features adds their change, decoded, to the site. So it keeps the error of the reconstruction,
    and an edit that changes no feature changes nothing.
    """

    coder: Coder
    site: Site
    inputs: Point
    outputs: Point
    model: str  # its name
    blocks: int
    centred: bool = False
    explained: float = field(default=float("nan"), kw_only=True)

    def __len__(self) -> int:
        return len(self.coder.decoder)

    def __repr__(self) -> str:
        kind = "a transcoder" if self.is_transcoder else "an autoencoder"
        fit = "" if np.isnan(self.explained) else f", explaining {max(self.explained, 0):.0%} of the variance"
        return f"<caseback.Features: {len(self):,} of {kind} at {self.site.kind} {self.site.level}{fit}>"

    @property
    def is_transcoder(self) -> bool:
        """Whether the features are read from one place, and decoded to another."""
        return self.inputs != self.outputs

    @property
    def edited(self) -> Site:
        """The engine's site to which an edit is added."""
        return self.outputs.sites[-1]

    @cached_property
    def decoder(self) -> np.ndarray:
        """[feature, width]: what each feature writes for each unit of its activation."""
        rows = self.coder.decoder.cpu().numpy()
        rows.flags.writeable = False
        return rows

    def direction(self, features: int | Iterable[int]) -> xr.DataArray:
        """[depth, width]: a feature's row of the decoder, for `steer`, `generate` or `project_out`.

        Its one depth is the features' own, or the one after their block. Several add an axis `feature`.
        """
        if self.edited.kind not in _IN_THE_STREAM:
            raise CasebackError(
                f"Features of the site {self.site.kind!r} are not directions in the stream. To add one, "
                "use Add(features.edited, positions, features.decoder[index])."
            )
        chosen = self.indices(features, "`features`")
        coords = {"feature": chosen, "depth": [self.edited.reach]}
        found = xr.DataArray(self.decoder[chosen, None], coords, ("feature", "depth", "width"), "direction")
        found = found.assign_attrs(blocks=self.blocks, model=self.model)
        return found if isinstance(plain(features), Iterable) else found.isel(feature=0)

    def indices(self, given: object, name: str) -> list[int]:
        """One feature's index or several, each once."""
        listed = plain(given)
        listed = sorted(listed) if isinstance(listed, set | frozenset) else listed
        chosen = list(whole_numbers(listed if isinstance(listed, Iterable) else [listed], name))
        if not chosen or not 0 <= min(chosen) <= max(chosen) < len(self):
            raise CasebackError(f"{name} must be features from 0 to {len(self) - 1}, not {given!r:.60}.")
        refuse_a_mask(chosen, name)
        return list(dict.fromkeys(chosen))

    def reads(self, positions: Positions, outputs: bool = False) -> list[Activation]:
        """The reads that `encode` needs. With `outputs`, those that `reconstruct` needs."""
        sites = (*self.inputs.sites, *(self.outputs.sites if outputs and self.is_transcoder else ()))
        return [Activation(site, positions) for site in sites]

    def encoder_input(self, values: Sequence[np.ndarray]) -> Tensor:
        """[token, width], from the `values` that `reads` gave."""
        inputs = self.inputs.of(self._tensors(values[: len(self.inputs.sites)]))
        return inputs - inputs.mean(-1, keepdim=True) if self.centred and not self.is_transcoder else inputs

    @torch.no_grad()
    def encode(self, values: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """Activations [token, feature], and the scale [token, 1] of each token's decoder, from `reads`."""
        inputs = self.encoder_input(values)
        return self._activations(inputs).cpu().numpy(), self.coder.normalise(inputs).scale.cpu().numpy()

    @torch.no_grad()
    def reconstruct(self, values: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Activations, the site's values and their reconstruction, from `reads` with `outputs`."""
        inputs = self.encoder_input(values)
        wanted = self.outputs.of(self._tensors(values[-len(self.outputs.sites) :]))
        made = self.coder.decode(activations := self._activations(inputs), inputs)
        made = made + wanted.mean(-1, keepdim=True) if self.centred else made
        return activations.cpu().numpy(), wanted.cpu().numpy(), made.cpu().numpy()

    def _tensors(self, values: Sequence[np.ndarray]) -> list[Tensor]:
        return [torch.tensor(rows, dtype=torch.float32).to(self.coder.decoder.device) for rows in values]

    def _activations(self, inputs: Tensor) -> Tensor:
        activations = self.coder.encoder(inputs)
        if not activations.sum().isfinite():
            raise NotFiniteError("The dictionary's encoder gave an infinity or a NaN. Check its weights.")
        return activations

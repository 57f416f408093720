"""The few prompts that the page quotes, and how each model would go on from where they disagree most."""

import numpy as np
import xarray as xr

from caseback.methods.diff import compared
from caseback.methods.generate import generate
from caseback.model.versions import Versions
from caseback.studies.diff.design import Scored
from caseback.trials import Prompt

QUOTED = 5
LEAD_IN = 48  # tokens that are kept before the first that is scored
SAID = 10  # tokens that each model writes


def quoted(versions: Versions, prompts: list[Scored]) -> xr.Dataset:
    """[quoted, position], and [quoted] what each model `says` after the position `worst`."""
    found = compared(versions, [one.prompt for one in prompts], [one.positions for one in prompts])
    worst = found.kl.argmax("position").values
    starts = np.array([max(one.start, one.positions[0] - LEAD_IN) for one in prompts])
    shown = found[["kl", "base_top", "base_prob", "tuned_top", "tuned_prob"]].reset_coords("token")
    shown["token"] = shown.token.where(found.position.values >= starts[:, None], "")
    shown = shown.rename(prompt="quoted", kl="token_kl").assign(
        worst=("quoted", worst), start=("quoted", starts)
    )
    longest = (versions["tuned"].network.context or np.inf) - SAID
    openings = [
        Prompt(one.prompt.text, one.prompt.ids[: at + 1]) for one, at in zip(prompts, worst, strict=True)
    ]
    fitting = [at for at, opening in enumerate(openings) if len(opening.ids) <= longest]
    for side in ("base", "tuned"):
        says = np.full(len(prompts), "", dtype=object)
        if fitting:
            says[fitting] = generate(versions[side], [openings[at] for at in fitting], tokens=SAID).values
        shown[f"{side}_says"] = "quoted", says
    return shown

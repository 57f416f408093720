"""How often the answer follows each edit, against edits of the same size that point elsewhere."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.claims.plan import Claim
from caseback.claims.retrial import Retrial
from caseback.clocks import units
from caseback.clocks.cycles import WORDING, table_of
from caseback.clocks.face import no_face
from caseback.clocks.hands import Hands
from caseback.clocks.schema import cycles_of
from caseback.clocks.selection import usual_depth
from caseback.clocks.steps import PLAIN, label
from caseback.maths import clusters, intervals
from caseback.maths.intervals import Estimate
from caseback.maths.nulls import Control
from caseback.maths.signflip import against_paired
from caseback.store.setup import Setup
from caseback.studies.study import Analysis
from caseback.studies.use.kinds import EDITS, HELD, HELD_MATCHED, JUDGED, EditKind
from caseback.studies.use.midturn import Turn
from caseback.studies.use.tables import Tables, describe

_PROMPT = ["cycle", *WORDING, "steps", "shift", "start", "text", "answer", "fold"]
_TRIAL = ["test", "edit", "depth", "k", "size", "outcome", "planes"]


def analyse(setup: Setup) -> Analysis[Tables]:
    """The claims of each cycle, from the captures `faces`, `turns` and `use`."""
    trials = _trials(setup.captures["use"])
    measurements, described = {}, {}
    for name, cycle in cycles_of(setup).items():
        hands, of_cycle = Hands.of(setup, name), trials[trials.cycle == name]
        swaps = of_cycle[of_cycle.test == "span"]
        depths = _by_fold(swaps, "depth") or [usual_depth(hands.face.blocks, setup.settings)]
        judged, turn = depths[0], Turn.of(hands, setup.settings["accuracy"], max(depths))
        most = {"use.settings.wordings": cycle.wordings}
        gates = hands.gates(hands.singles)
        gates["edited"] = max(gates.values())
        for test in JUDGED:
            id = f"use.{test}.{name}"
            claim = setup.claims[id]
            counted = _counted(of_cycle[of_cycle.test == test], hands, claim)
            measured = measure(test, claim, counted, setup.rng(id))
            # With no mid-turn there are no trials, which is not for lack of wordings.
            enough = {"wordings": units.count(counted)} if len(counted) else {}
            obstacle = _obstacle(test, hands, judged, claim, measured)
            details = dict(measured.details)
            if "held" in details and measured.depth is not None:
                details["held_blocks"] = hands.face.blocks - measured.depth
            if test == "midturn" and turn:
                details["turn_blocks"] = turn.blocks
            measurements[id] = replace(
                measured, gates=gates | enough, untestable=obstacle, details=details, most=most
            )
        shown = _counted(of_cycle, hands, setup.claims[f"use.span.{name}"])
        described[name] = describe(shown, depths, cycle) if (shown.test == "span").any() else None
    return Analysis(measurements, Tables(described), rows=_rows(setup.captures["use"]))


def measure(test: str, claim: Claim, trials: pd.DataFrame, rng: np.random.Generator) -> Measurement:
    """How often the answer follows the edit that `test` judges, and each of the claim's controls.

    `trials` are the test's, with their prompts' columns, `edit`, `depth`, `outcome` and `followed`.
    """
    if trials.empty:
        return Measurement()
    real = JUDGED[test]
    edited = trials[trials.edit == real.name]
    labels, followed = units.labels(edited), edited.followed.to_numpy()
    imitations = {str(kind.control): kind for kind in EDITS[test] if kind.move == real.move}

    def rates(kind: EditKind) -> np.ndarray:
        made = trials[trials.edit == kind.name]
        return units.rates(made.followed, made)

    def estimates(kept: np.ndarray) -> dict[str, Estimate]:
        return {"followed": clusters.share(followed[kept], labels[kept])}

    controls = {name: against_imitation(rates(real), rates(imitations[name]), rng) for name in claim.controls}
    depth, *other = _by_fold(edited, "depth")
    unchanged = units.share(edited.outcome == "unchanged", edited)
    details: dict[str, Any] = {name: control.null for name, control in controls.items()}
    details |= {"unchanged": unchanged.value, "trials": len(edited), "other_depth": next(iter(other), None)}
    if test == "harmonics":
        chosen = (", ".join(sorted(planes.split(), key=int)) for planes in _by_fold(edited, "planes"))
        details["planes"] = " or ".join(dict.fromkeys(chosen))
    if HELD in EDITS[test]:
        details |= {"held": rates(HELD).mean(), "held_matched": rates(HELD_MATCHED).mean()}
    kinds = ["plain prompts" if steps == PLAIN else f"a shift of {label(steps)}" for steps in edited.steps]
    return Measurement(
        estimates(np.ones(len(edited), dtype=bool)),
        controls,
        n=units.count(edited),
        depth=depth,
        details=details,
        readings={"unchanged": unchanged},
        retrial=Retrial(estimates, labels, kinds),
    )


def against_imitation(real: np.ndarray, imitated: np.ndarray, rng: np.random.Generator) -> Control:
    """Whether the wordings' rates with the `real` edit are above those with its control.

    An edit fails in whole wordings, and a control in single trials. The leads then have a long lower tail
    that a sample can miss, so their bound must allow for more skewness than they show.
    """
    test, bounds = against_paired(real, imitated, rng), intervals.mean(real - imitated).bounds
    return replace(test, cleared=test.cleared and bounds is not None and bounds[0] > 0)


def _by_fold(trials: pd.DataFrame, column: str) -> list[Any]:
    """What was chosen for the first fold and, if it differs, for the second."""
    return trials.sort_values("fold")[column].drop_duplicates().tolist()


def _trials(captured: xr.Dataset) -> pd.DataFrame:
    if "outcome" not in captured:
        return pd.DataFrame(columns=[*_PROMPT, *_TRIAL, "followed"])
    prompts = table_of(captured)[_PROMPT].iloc[captured["row"].values].reset_index(drop=True)
    table = prompts.assign(**{name: captured[name].values for name in _TRIAL})
    return table.assign(followed=table.outcome == "followed")


def _rows(captured: xr.Dataset) -> dict[str, xr.Dataset]:
    """Each trial, with what its prompt asks. The long text and ids are in that `row` of the prompts."""
    if "outcome" not in captured:
        return {}
    return {"trial": captured.drop_vars(["prompt_text", "prompt_ids"]).isel(prompt=captured["row"])}


def _counted(trials: pd.DataFrame, hands: Hands, claim: Claim) -> pd.DataFrame:
    """Those on prompts that pass the claim's gate. The gate `shift` lets all the plain ones through."""
    gate = claim.gates.get("edited") or claim.gates["shift"]
    met = np.array([gate.met_by(share) for share in hands.accuracies(trials)], dtype=bool)
    return trials[met | ((trials.steps == PLAIN) & ("shift" in claim.gates))]


def _obstacle(test: str, hands: Hands, judged: int, claim: Claim, measured: Measurement) -> str | None:
    if not hands.singles and "shift" in claim.gates:
        return "This cycle has no wording for a shift."
    if judged not in hands.face.depths:
        return no_face(judged)
    if test != "span" and hands.count == 3:
        return "The circle of three values is their whole span, and they make the same ring in any order."
    if measured.estimates:
        return None
    if test == "midturn":
        return f"The edited prompts share no turn by depth {judged}, so there is no mid-turn."
    if test == "harmonics":
        return "No planes were chosen, since that takes at least two answered wordings."
    return (
        "No prompt was edited: none is of a kind that is answered as well as the setting `accuracy` asks, "
        "or all the values begin with the same token."
    )

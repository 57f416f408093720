"""Which family's direction each word points along, against shuffled families and the untrained twin."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from caseback.claims.findings import Measurement
from caseback.claims.retrial import Retrial
from caseback.maths import clusters, nulls, probes
from caseback.maths.intervals import Estimate
from caseback.store.setup import Setup
from caseback.studies.concepts import design
from caseback.studies.concepts.tables import Tables, family_map
from caseback.studies.study import Analysis

Levels = dict[int, np.ndarray]  # by depth, the points [wording, word, component]


@dataclass(frozen=True)
class _Words:
    """Every word, in the model and in its twin."""

    labels: np.ndarray  # [word]: the number of its family
    unseen: np.ndarray  # [word]
    shuffled: np.ndarray  # [relabeling, word that is not unseen], with the true labels first
    model: Levels
    twin: Levels
    last: int  # the model's last depth

    def scored(self, portable: bool) -> np.ndarray:
        """[word]: the unseen words or, unless `portable`, the others."""
        return self.unseen == portable

    def guessed(self, points: np.ndarray, portable: bool) -> np.ndarray:
        """[wording, scored word]: the family in which the true directions place it."""
        return np.concatenate(
            [guesses(in_wording, self.unseen, self.shuffled[:1], portable) for in_wording in points]
        )

    def accuracy(self, levels: Levels, portable: bool) -> dict[int, Estimate]:
        """By depth, the share of the scored words that are placed rightly."""
        truth = self.labels[self.scored(portable)]
        return {
            depth: share_right(self.guessed(points, portable) == truth) for depth, points in levels.items()
        }

    def relabeled(self, points: np.ndarray, portable: bool) -> np.ndarray:
        """[relabeling]: the accuracy. A left-out word's family is shuffled too; an unseen word's is not."""
        wanted = self.labels[self.unseen] if portable else self.shuffled
        right = [guesses(in_wording, self.unseen, self.shuffled, portable) == wanted for in_wording in points]
        return np.mean(right, axis=(0, 2))


def analyse(setup: Setup) -> Analysis[Tables]:
    """Measures `concepts.readable` on left-out words, and `concepts.portable` on unseen ones."""
    table, captured = design.checked(setup.stimuli), setup.captures["concepts"]
    labels, families = pd.factorize(table.family)
    unseen = table.unseen.to_numpy()
    words = _Words(
        labels=labels,
        unseen=unseen,
        shuffled=labels[~unseen][nulls.relabelings(int((~unseen).sum()), setup.rng("relabelings"))],
        model=_levels(captured, unseen),
        twin=_levels(setup.captures["concepts.twin"], unseen),
        last=captured.sizes["depth"] - 1,
    )
    depths = {id: round(claim.parameters["depth"] * words.last) for id, claim in setup.claims.items()}
    most = {"concepts.settings.wordings": len({setup.stimuli["carrier"], *setup.stimuli["rewordings"]})}
    measurements, guessed = {}, []
    curves: dict[str, dict[int, Estimate]] = {}
    for id, depth in depths.items():
        portable = id == "concepts.portable"
        scored = words.scored(portable)
        if not scored.any():
            measurements[id] = Measurement(untestable="No family has unseen words.")
            continue
        accuracy, twins = (words.accuracy(side, portable) for side in (words.model, words.twin))
        series = "unseen words" if portable else "left-out words"
        curves |= {series: accuracy, f"{series}, untrained twin": twins}
        measurements[id] = _placing(words, portable, depth, accuracy)
        if not measurements[id].untestable:
            by_wording = words.guessed(words.model[depth], portable)
            retrial = _retrial(by_wording == labels[scored], table.family[scored])
            measurements[id] = replace(measurements[id], retrial=retrial, most=most)
            guess = by_wording[0]
            guessed.append(table[scored].assign(guess=families[guess], right=guess == labels[scored]))
    tables = Tables(
        families=list(families),
        carrier=table.carrier.iloc[0],
        rewordings=design.rewordings(setup),
        depth=next(iter(depths.values())),
        accuracy=curves,
        guesses=pd.concat(guessed) if guessed else None,
        map=family_map({depth: points[0] for depth, points in words.model.items()}, table)
        if words.model
        else None,
    )
    return Analysis(measurements, tables)


def _placing(words: _Words, portable: bool, depth: int, accuracy: dict[int, Estimate]) -> Measurement:
    """One claim, at `depth`. `accuracy` is the model's at every depth."""
    count, families = int(words.scored(portable).sum()), len(set(words.labels))
    if depth not in words.model or depth not in words.twin:
        whose = "model" if depth not in words.model else "twin"
        reason = f"At depth {depth} the {whose} has the same state for every word."
        return Measurement(n=count, depth=depth, untestable=reason)
    scores = words.relabeled(words.model[depth], portable)
    twin_scores = words.relabeled(words.twin[depth], portable)
    controls = {
        "relabelings": nulls.against_relabelings(scores),
        "twin": nulls.against_twin(scores, twin_scores),
    }
    shares = {level: share.value for level, share in accuracy.items()}
    details = {
        "twin": twin_scores[0],
        "chance": 1 / families,
        "families": families,
        "lowest": min(shares.values()),
        "highest": max(shares.values()),
        "last": shares.get(words.last),
    }
    return Measurement({"accuracy": accuracy[depth]}, controls, n=count, depth=depth, details=details)


def _retrial(right: np.ndarray, families: pd.Series) -> Retrial:
    """From `right` [wording, word], with the directions as they were."""
    kinds = families.str.replace("_", " ").to_numpy()
    return Retrial(lambda kept: {"accuracy": share_right(right[:, kept])}, np.arange(len(kinds)), kinds)


def share_right(right: np.ndarray) -> Estimate:
    """The mean of `right` [wording, word], with an interval that counts both."""
    wordings, words = np.indices(right.shape)
    return clusters.share(right.ravel(), words.ravel(), wordings.ravel())


def guesses(points: np.ndarray, unseen: np.ndarray, labels: np.ndarray, portable: bool) -> np.ndarray:
    """[relabeling, word]: the family of each unseen word or, unless `portable`, of each left-out one."""
    if portable:
        return probes.unseen_guesses(points[~unseen], labels, points[unseen])
    return probes.left_out_guesses(points[~unseen], labels)


def _levels(captured: xr.Dataset, unseen: np.ndarray) -> Levels:
    """The points at each depth that tells the words apart, with the carrier as the first wording."""
    wordings = [captured.coordinates.values, *(captured.reworded.values if "reworded" in captured else ())]
    levels = np.moveaxis(np.array(wordings, dtype=np.float64), 2, 0)
    return {depth: points for depth, points in enumerate(levels) if points[:, ~unseen].any()}

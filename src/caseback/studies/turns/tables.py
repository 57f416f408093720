"""What the figures and the section show of one cycle's turns. Angles here are degrees."""

from typing import Any

import numpy as np
import pandas as pd

from caseback.claims.plan import Claim
from caseback.clocks import cycles
from caseback.clocks.hands import Hands, label
from caseback.maths import circles, schedules, turning


def describe(hands: Hands, claim: Claim, cycle: dict[str, Any]) -> dict[str, Any]:
    depth, kinds = hands.face.judged(claim.parameters["depth"]), hands.singles + hands.doubles
    formats = pd.concat([hands.face.table, hands.table]).pivot_table("correct", "steps", "format", sort=False)
    described = {
        "hands": hands,
        "values": cycle["values"],
        "depth": depth,
        "lines": [form["line"] for form in cycle["formats"]],
        "answered": [
            {
                "label": "plain" if steps == "0" else label(steps),
                "formats": [None if np.isnan(share) else share for share in formats.loc[steps]],
                "all": hands.accuracy[steps],
            }
            for steps in hands.accuracy
        ],
    }
    if depth not in hands.face.depths:
        return described
    means = pd.concat([_through_depth(hands, steps) for steps in kinds], ignore_index=True)
    passing = hands.passing(claim, hands.singles)
    return described | {
        "means": means,
        "timed": (claim.parameters["from"], claim.parameters["to"]),
        "fractions": _fractions(hands, passing or hands.singles),
        "gated": bool(passing),
        "schedules": [row for steps in kinds if (row := _schedule(hands, steps, depth, claim))],
        "doubles": [_two_steps(hands, steps, depth) for steps in hands.doubles],
    }


def _through_depth(hands: Hands, steps: str) -> pd.DataFrame:
    rows, depths = hands.rows([steps]), hands.face.depths
    moves, ideal = hands.moves[rows][:, depths].T, hands.ideals[rows[0]]
    turns = np.angle(moves)
    return pd.DataFrame(
        {
            "steps": steps,
            "label": label(steps),
            "depth": depths,
            "ideal": np.degrees(ideal),
            "turn": np.degrees(turning.unwrapped(circles.circular_mean(turns), ideal)),
            "spread": np.degrees(turning.spread(turns)),
            "radius": np.abs(moves).mean(-1),
            "landed": [hands.hits(depth)[rows].mean() for depth in depths],
        }
    )


def _fractions(hands: Hands, singles: list[str]) -> pd.DataFrame:
    """The median fraction of the ideal turn, and the median radius, at each depth."""
    depths, frames = hands.face.depths, []
    for series, kinds in (("one shift", singles), ("two steps", hands.doubles)):
        if len(rows := hands.rows_with_fraction(kinds)):
            moves = hands.moves[rows][:, depths]
            made = turning.fractions(np.angle(moves), hands.ideals[rows, None])
            columns = {"fraction": np.median(made, axis=0), "radius": np.median(np.abs(moves), axis=0)}
            frames.append(pd.DataFrame({"series": series, "depth": depths} | columns))
    return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()


def _schedule(hands: Hands, steps: str, depth: int, claim: Claim) -> dict[str, Any] | None:
    rows, depths = hands.rows_with_fraction([steps]), [d for d in hands.face.depths if d <= depth]
    if not len(rows):
        return None
    moves = hands.moves[rows][:, depths]
    found = schedules.schedule(moves, hands.ideals[rows[0]], claim.parameters["from"], claim.parameters["to"])
    if found is None:
        return None
    return {
        "label": label(steps),
        "before": depths[found.before],
        "after": depths[found.after],
        "own_blocks": found.own_blocks,
        "manner": found.manner,
        "least_radius": np.median(np.abs(moves[:, found.before : found.after + 1]), axis=0).min(),
    }


def _two_steps(hands: Hands, steps: str, depth: int) -> dict[str, Any]:
    rows = hands.rows([steps])
    asked, second = hands.table.iloc[rows], cycles.parts(steps)[1]
    return {
        "label": label(steps),
        "landed": hands.hits(depth)[rows].mean(),
        "answered": asked.correct.mean(),
        "landed_second": (hands.landed(depth)[rows] == (asked.start + second) % hands.count).mean(),
        "answered_second": asked.second_only.mean(),
    }

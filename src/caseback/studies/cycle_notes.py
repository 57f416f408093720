"""What the clock studies tell the page about their prompts. Each `table` has one cycle's, with replies."""

from collections.abc import Mapping
from functools import cache, partial

import pandas as pd

from caseback.claims.findings import Finding
from caseback.clocks import screening, selection, units
from caseback.clocks.face import Face
from caseback.clocks.hands import Hands
from caseback.clocks.steps import total
from caseback.store.setup import Setup
from caseback.studies.notes import Example, Notes

_MOSTLY = 0.6  # of a wording's prompts, for the page to say that the model answers it


def listed(table: pd.DataFrame, results: dict[str, object] | None = None) -> pd.DataFrame:
    """The prompts for a claim's trace, with their replies and further `results` [row of table] by heading."""
    replies = table[["text", "answer", "said", "correct"]].rename(columns={"correct": "right"})
    return replies.assign(**results or {})


def first_wrong(table: pd.DataFrame) -> Example | None:
    """The first prompt that is not answered, if there is one. A reply is kept up to its first wrong token."""
    if table.correct.all():
        return None
    wrong = table[~table.correct].iloc[0]
    return Example(wrong.text, f"{wrong.said}…", wrong.answer)


def hedge(accuracy: float, count: int, answers_a_wording: bool = False) -> str:
    """A word for after "cannot", if a model answers some wording, or doubles a guess among `count` values."""
    # The page gathers phrases by their first word, so this one is tied to its verb.
    return "reliably\N{NO-BREAK SPACE}" if answers_a_wording or accuracy > 2 / count else ""


def failed_gates(setup: Setup, findings: Mapping[str, Finding]) -> Notes:
    """What the model cannot do, with an example, for each finding that a gate on accuracy kept out."""
    cannot, examples, hands_of = {}, {}, cache(partial(Hands.of, setup))
    for id, finding in findings.items():
        name = str(setup.claims[id].subject)
        failed = {gate: result.value for gate, result in finding.gates.items() if not result.met}
        if not failed:
            continue
        hands = hands_of(name)
        singles = hands.table.iloc[hands.rows(hands.singles)]
        if "shift" in finding.gates and {"shift", "wordings"} & failed.keys():
            # Where only some shifts fail, the example is of the one that kept this claim out.
            best = singles.assign(share=hands.accuracies(singles)).groupby("steps", sort=False).share.max()
            sums = {str(total(steps)) for steps in hands.doubles}
            value = finding.gates["shift"].value
            _, _, nearest = min(
                (abs(share - value), steps not in sums, steps) for steps, share in best.items()
            )
            examples[id] = first_wrong(singles[singles.steps == nearest])
            if failed.get("shift") == hands.best_accuracy(hands.singles) or hardly_kept(singles):
                pooled = max(hands.accuracy[steps] for steps in hands.singles)
                cannot[id] = (
                    f"{hedge(pooled, hands.count, 'shift' not in failed)}add {name.replace('_', ' ')}"
                )
        else:
            examples[id] = first_wrong(Face.whole(setup.captures["faces"], name).table)
    return Notes(cannot=cannot, examples={id: example for id, example in examples.items() if example})


def hardly_kept(table: pd.DataFrame) -> bool:
    """Whether most wordings are not answered, and under two are left to judge."""
    opening = table[screening.opening(table)]
    kept = len(selection.answered(opening, _MOSTLY))
    return kept < 2 and kept < units.count(opening) / 2

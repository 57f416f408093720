"""What the clock studies tell the page about their prompts. Each `table` has one cycle's, with replies."""

from collections.abc import Mapping

import pandas as pd

from caseback.claims.findings import Finding
from caseback.clocks.hands import Hands
from caseback.store.setup import Setup
from caseback.studies.notes import Example, Notes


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


def hedge(accuracy: float, count: int) -> str:
    """A word for after "cannot", where a model fails yet does over twice as well as a guess among `count`."""
    # The page gathers phrases by their first word, so this one is tied to its verb.
    return "reliably\N{NO-BREAK SPACE}" if accuracy > 2 / count else ""


def failed_gates(setup: Setup, findings: Mapping[str, Finding]) -> Notes:
    """What the model cannot do, with an example, for each finding whose gate `shift` or `plain` failed."""
    cannot, examples = {}, {}
    for id, finding in findings.items():
        name = str(setup.claims[id].subject)
        hands = Hands.of(setup, name)
        failed = {gate: result.value for gate, result in finding.gates.items() if not result.met}
        if "shift" in failed:
            # Where only some shifts fail, the example is of the one that kept this claim out.
            steps = min(hands.singles, key=lambda own: abs(hands.accuracy[own] - failed["shift"]))
            examples[id] = first_wrong(hands.table[hands.table.steps == steps])
            if failed["shift"] == max(hands.accuracy[own] for own in hands.singles):
                cannot[id] = f"{hedge(failed['shift'], hands.count)}add {name.replace('_', ' ')}"
        elif "plain" in failed:
            examples[id] = first_wrong(hands.face.table)
    return Notes(cannot=cannot, examples={id: example for id, example in examples.items() if example})

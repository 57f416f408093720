"""The heads of the two-step circuit, and the sequences behind each claim."""

from collections.abc import Mapping

import pandas as pd

from caseback.claims.findings import Finding
from caseback.store.setup import Setup
from caseback.studies.copying.tables import Tables
from caseback.studies.heads import Head
from caseback.studies.notes import Landmark, Notes
from caseback.studies.study import Analysis


def notes(setup: Setup, analysis: Analysis[Tables], findings: Mapping[str, Finding]) -> Notes:
    """The heads that are marked are those whose scores meet the plan's thresholds."""
    tables, landmarks = analysis.tables, []
    for label, heads in (("Previous-token heads", tables.previous), ("Induction heads", tables.induction)):
        if heads is not None and len(heads):
            places = list(zip(heads.block.tolist(), heads["head"].tolist(), strict=True))
            landmarks.append(Landmark("copying.two_step", label, heads=places))
    cannot = {}
    if findings["copying.in_context"].verdict == "refuted":
        cannot["copying.in_context"] = "copy random tokens well"
    return Notes(landmarks, cannot, prompts=_prompts(tables, findings))


def _prompts(tables: Tables, findings: Mapping[str, Finding]) -> dict[str, pd.DataFrame]:
    read = tables.read
    sequences = pd.DataFrame({"text": read.sequence_text.values})
    first, second = read.token_loss.mean("offset").values.T
    prompts = {"copying.in_context": sequences.assign(**{"first pass": first, "second pass": second})}
    if chosen := findings["copying.two_step"].details:
        scores = {}
        for name, score in (("lower", read.previous_token), ("upper", read.induction)):
            head = Head(*map(int, str(chosen[name]).split(".")))
            kind = str(score.name).replace("_", "-")
            scores[f"{kind} score of {head}"] = score.sel(block=head.block, head=head.number).values
        prompts["copying.two_step"] = sequences.assign(**scores)
    if tables.sets is not None:
        repeats = read.repeat_loss.values
        prompts["copying.heads"] = sequences.assign(
            **{
                "loss": read.repeat_baseline.values,
                "without the top heads": repeats[:, 0],
                "without a random set, mean": repeats[:, 1:].mean(1),
            }
        )
        prompts["copying.specialists"] = pd.DataFrame(
            {
                "text": read.window_text.values,
                "loss": read.text_baseline.values,
                "without the top heads": read.text_top.values,
                "without its random set": read.text_random.values,
            }
        )
    return prompts

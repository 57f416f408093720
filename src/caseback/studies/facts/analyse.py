"""Where each relation's fact is handed from the subject to the last token, and by what."""

from dataclasses import replace

from caseback.claims.findings import Measurement
from caseback.store.setup import Setup
from caseback.studies.facts import handoffs, movers
from caseback.studies.facts.sweeps import Sweeps
from caseback.studies.facts.tables import Tables, describe, pair_rows
from caseback.studies.study import Analysis

_POOLED = {
    "facts.attention_moves": handoffs.attention_moves,
    "facts.mlp_computes": handoffs.mlp_computes,
    "facts.first_block": handoffs.first_block,
    "facts.bottleneck": movers.bottleneck,
}
_BY_RELATION = {"facts.handoff.{}": handoffs.handoff, "facts.mover_head.{}": movers.mover_head}
_NOT_DRAWN = Measurement(
    untestable="It was not drawn: larger relations spent the budget. Raise facts.settings.subjects."
)


def analyse(setup: Setup) -> Analysis[Tables]:
    """Measures a hand-off and a mover head for each relation, and the other claims over all of them."""
    captured = setup.captures["facts"]
    sweeps = Sweeps(captured, setup) if "state" in captured else None
    patched = captured.members.values[captured.usable.values].ravel()
    facts = sum(len(relation["facts"]) for relation in setup.stimuli["relations"].values())
    measurements = {}
    for id, claim in setup.claims.items():
        if claim.subject and claim.subject not in captured.relation.values:
            measurements[id] = _NOT_DRAWN
            continue
        rows = patched[captured.relation.values[patched] == claim.subject] if claim.subject else patched
        if sweeps is None or not len(rows):
            measured = Measurement(untestable="No pair could be patched.")
        elif claim.subject:
            measured = _BY_RELATION[f"{'.'.join(id.split('.')[:2])}.{{}}"](sweeps, claim.subject)
        else:
            measured = _POOLED[id](sweeps)
        gates = {"subjects": len(set(captured.name.values[rows]))}
        measurements[id] = replace(measured, gates=gates, most={"facts.settings.subjects": facts})
    exported = {"pair": pair_rows(captured)} if captured.sizes["pair"] else {}
    return Analysis(measurements, describe(setup, sweeps), exported)

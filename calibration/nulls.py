"""How often a claim is supported when there is nothing to find; the target is at most 5%.

A threshold could hide a faulty control, so where a claim has controls a run counts if it beats them all,
whether or not it meets the threshold. That can only raise the rate.
"""

from collections.abc import Iterator

import numpy as np

from calibration.cases import Case
from calibration.clocks import face, half_steps, landing, language
from calibration.edits import ablation, steering, swaps
from calibration.patching import bottleneck, handoff, mover
from calibration.rates import FEW, MANY, Rate, generator
from calibration.structure import families, numbers, ordered_set
from calibration.studies import circuit
from calibration.studies.lens import PLACEHOLDER, placeholder, sudden
from calibration.studies.trace import patched
from calibration.studies.variable import swapped
from caseback.claims.findings import Finding
from caseback.claims.verdict import ALPHA

HOURS = np.array([0, 0, *range(2, 10), 0, 0])  # in digits, 12, 1, 10 and 11 share a token
ENDINGS = np.array([0, 0, *range(2, 8), 8, 8, 8, 8])  # "uary" and "ber"
TENS = np.arange(12) // 4

CHEAP = {
    "face, 7 values": Case("faces.days", face, count=7),
    "face, 12 values": Case("faces.months", face, count=12),
    "face, shared tokens": Case("faces.hours", face, count=12, tokens=HOURS),
    "face, an open arc": Case("faces.months", face, count=12, arc=0.5),
    "directions, quick": Case("steering.sentiment", steering, quick=True),
    "directions, full": Case("steering.sentiment", steering, quick=False),
    "head sets, of 16": Case("copying.heads", ablation, blocks=4, heads=4, quick=False),
    "head sets, of 48": Case("copying.heads", ablation, blocks=6, heads=8, quick=False),
    "head sets, of 144": Case("copying.heads", ablation, blocks=12, heads=12, quick=False),
    "sign flips, quick": Case("use.span.days", swaps, wordings=14, trials=6, control=0.7),
    "sign flips, full": Case("use.span.months", swaps, wordings=26, trials=8, control=0.7),
    "landing, 7, quick": Case("turns.land.days", landing, count=7, templates=6),
    "landing, 12, full": Case("turns.land.months", landing, count=12, templates=14),
    "landing, no turn": Case("turns.land.days", landing, count=7, templates=6, stays=0.5),
    "half steps, 7, quick": Case("halfsteps.days", half_steps, count=7, templates=8),
    "half steps, 6, full": Case("halfsteps.hours", half_steps, count=6, templates=16),
    "half steps that snap": Case("halfsteps.days", half_steps, count=7, templates=16, snaps=True),
    "language, shared tokens": Case("languages.stated.de", language, cognates=True),
    "language, a ring of its own": Case("languages.stated.zh", language, own_ring=True),
    "halves, 31 depths at 0.25": Case(PLACEHOLDER, placeholder, rest=0.25),
    "steady states as sudden": Case("lens.sudden", lambda rng, _: sudden(rng, 1.5, steady=1.5)),
}
COSTLY = {
    "donors as good, 144 heads, quick": Case(
        "facts.mover_head.capitals", mover, quick=True, rest=0.55, donor=0.55
    ),
    "donors as good, 144 heads, full": Case(
        "facts.mover_head.capitals", mover, quick=False, rest=0.55, donor=0.55
    ),
    "donors as good, hand-off": Case(
        "facts.handoff.capitals", lambda rng, _: handoff(rng, True, destroying=True)
    ),
    "other heads as needed": Case("facts.bottleneck", bottleneck, quick=True, others=0.4),
    "task, random heads as good": Case("trace.heads.agreement", patched, rest=0.8),
    "task, random subspaces as good": Case("variable.found.agreement", swapped, random=0.8),
    "task, arbitrary answers as good": Case("variable.found.agreement", swapped, arbitrary=0.8),
    "task, random circuits as faithful": Case(
        "circuit.enough.agreement", circuit.one_of_the_random, cut=False
    ),
    "task, random circuits as needed": Case("circuit.needed.agreement", circuit.one_of_the_random, cut=True),
    "task, random circuits as alike": Case(
        "circuit.stable.agreement", lambda rng, _: circuit.shared(rng, 0.6, 0.6)
    ),
    "scan, ring of 7": Case("manifolds.weekdays", ordered_set, count=7, ring=True),
    "scan, line of 7": Case("manifolds.size", ordered_set, count=7, ring=False),
    "scan, line of 6, one longer": Case("manifolds.life_stages", ordered_set, count=6, ring=False, longer=1),
    "scan, ring, shared tokens": Case("manifolds.months", ordered_set, count=12, ring=True, tokens=ENDINGS),
    "scan, line, shared tokens": Case("manifolds.letters", ordered_set, count=12, ring=False, tokens=TENS),
    "scan, read-out of 7": Case("manifolds.size", ordered_set, count=7, ring=False, line="read-out"),
    "scan, read-out, shared tokens": Case(
        "manifolds.size", ordered_set, count=12, ring=False, tokens=TENS, line="read-out"
    ),
    "probe, numbers, shared digits": Case("manifolds.numbers", numbers),
    "probe, left-out words": Case("concepts.readable", families, portable=False),
    "probe, unseen words, shared tokens": Case("concepts.portable", families, portable=True, shared=0.2),
}


def passes(finding: Finding) -> bool:
    """Whether every control is beaten or, with none, the claim is supported."""
    if finding.controls:
        return all(control.beaten for control in finding.controls.values())
    return finding.verdict == "supported"


def measure(seed: int, only: str = "", most_runs: int = MANY) -> Iterator[Rate]:
    """The false positives of each case whose name holds `only`."""
    for name, case in (CHEAP | COSTLY).items():
        if only in name:
            runs = min(MANY if name in CHEAP else FEW, most_runs)
            findings = case.findings(generator(seed, name), 0, runs)
            supported = sum(finding.verdict == "supported" for finding in findings)
            note = f"supported in {supported / runs:.1%}"
            yield Rate(name, sum(map(passes, findings)), runs, at_most=ALPHA, note=note)

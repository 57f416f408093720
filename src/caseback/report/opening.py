"""What a page opens with: a few findings, and what the model cannot do."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, get_args

from caseback import formats
from caseback.claims.findings import Finding, Verdict

MOST_FINDINGS = 7
_MOST_OBJECTS = 4
_STRENGTH = ("causal", "representational", "descriptive")


class Inability(NamedTuple):
    """Tasks that share a verb. `objects` maps each, such as "days", to the claim that shows the failure."""

    verb: str
    objects: dict[str, str]

    def __str__(self) -> str:
        *first, last = self.objects
        if len(self.objects) > _MOST_OBJECTS:
            first, last = first[: _MOST_OBJECTS - 1], f"{len(self.objects) - _MOST_OBJECTS + 1} others"
        return f"{self.verb} {', '.join(first)}{' or ' * bool(first)}{last}".strip()


def typical(family: Sequence[Finding]) -> Finding:
    """The first to have the commonest verdict, so that no exception speaks for its family."""
    counts = Counter(finding.verdict for finding in family)
    return max(family, key=lambda finding: counts[finding.verdict])


def tally(family: Sequence[Finding]) -> str:
    """How the claims that ask one question of several cycles, kinds or relations came out."""
    if len(family) < 2:
        return ""
    counts = Counter(finding.verdict for finding in family)
    parts = [f"{counts[verdict]} {verdict}" for verdict in get_args(Verdict) if counts[verdict]]
    outcome = formats.listed(parts) if len(parts) > 1 else f"all {family[0].verdict}"
    return f"It is one of {len(family)} such claims: {outcome}."


def chosen_findings(families: Iterable[Sequence[Finding]]) -> list[Finding]:
    """At most seven decided findings, in the order in which they are picked. The page states this rule.

    A family offers one. Studies take turns, and so do the two verdicts. Neither an effect's size nor its
    p-value counts.
    """
    decided = ([f for f in family if f.verdict in ("supported", "refuted")] for family in families)
    left = [typical(family) for family in decided if family]
    taken: Counter[tuple[str, str]] = Counter()
    chosen: list[Finding] = []

    def precedence(f: Finding) -> tuple[int, ...]:
        return (
            not f.registered,
            taken["study", f.study],
            taken["verdict", f.verdict],
            _STRENGTH.index(f.evidence),
        )

    while left and len(chosen) < MOST_FINDINGS:
        best = min(left, key=precedence)
        left.remove(best)
        chosen.append(best)
        taken.update([("study", best.study), ("verdict", best.verdict)])
    return chosen


def inabilities(cannot: Mapping[str, str]) -> list[Inability]:
    """Phrases by claim, such as "add days" and "add months", gathered under their verbs without repeats."""
    by_verb: dict[str, dict[str, str]] = {}
    for claim, phrase in cannot.items():
        if any(phrase.startswith(f"{wider} in ") for wider in cannot.values()):
            continue  # Beside "add days", "add days in French" is no news.
        verb, _, rest = phrase.partition(" ")
        by_verb.setdefault(verb, {}).setdefault(rest, claim)
    return [Inability(verb, objects) for verb, objects in by_verb.items()]

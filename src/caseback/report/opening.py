"""What a page opens with: a few findings, and what the model cannot do."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from caseback.claims.findings import Finding

MOST_FINDINGS = 7
_STRENGTH = ("causal", "representational", "descriptive")


class Inability(NamedTuple):
    """Tasks that share a verb. `objects` maps each, such as "days", to the claim that shows the failure."""

    verb: str
    objects: dict[str, str]

    def __str__(self) -> str:
        *first, last = self.objects
        return f"{self.verb} {', '.join(first)}{' or ' * bool(first)}{last}".strip()


def chosen_findings(findings: Iterable[Finding]) -> list[Finding]:
    """At most seven decided findings, in the order in which they are picked. The page states this rule.

    Studies take turns, and so do the two verdicts. Neither an effect's size nor its p-value counts.
    """
    left = [finding for finding in findings if finding.verdict in ("supported", "refuted")]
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

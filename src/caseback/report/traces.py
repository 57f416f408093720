"""The quantities behind a finding, so that the trace of a number describes that very number."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from caseback import formats
from caseback.claims.plan import Claim
from caseback.maths.intervals import Estimate, Interval
from caseback.report.chapter import Quantity, Said
from caseback.report.quoting import Piece
from caseback.report.rows import cell
from caseback.report.wording import Words, around_numbers


class Token(NamedTuple):
    """Part of a word. If it is a number, `key` says which quantity, as `key_of` does; otherwise None."""

    text: str
    key: str | None


def said(words: Words) -> Said:
    """The words as a record keeps them, with each printed value under the key of its quantity."""
    finding = words.finding

    def keyed(pieces: Sequence[Piece]) -> list[Piece]:
        return [Piece(text, key_of(words, variable)) for text, variable in pieces]

    return Said(
        pieces=keyed(words.pieces),
        plain=keyed(words.plain),
        evidence=keyed(words.evidence),
        statement=words.statement,
        shut_gate=words.shut_gate,
        obstacle=words.obstacle,
        doubt="" if words.written.get("explains_doubt") else words.doubt,
        caveat=words.caveat,
        intervals={name: words.shown(name, got.interval) for name, got in finding.criteria.items()},
        quantities=quantities(words),
    )


def quantities(words: Words) -> dict[str, Quantity]:
    """By keys such as "criteria.share", "twin.share", "controls.donor", "readings.before" and "depth"."""
    claim, finding, found = words.claim, words.finding, {}
    for name, got in finding.criteria.items():
        wanted = claim.criteria[name]
        interval, bounds = words.shown(name, got.interval), words.shown(name, got.bounds)
        remarks = [_uncertainty(interval)]
        if bounds and bounds != interval:
            remarks.append("one-sided 95% bounds " + " and ".join(map(formats.number, bounds)))
        if wanted.requirement:
            remarks.append(f"must be {wanted.requirement}")
        found[f"criteria.{name}"] = Quantity(wanted.statistic, formats.number(got.value), tuple(remarks))
        if got.twin is not None:
            in_twin = f"{wanted.statistic}, in the untrained twin"
            found[f"twin.{name}"] = Quantity(in_twin, formats.number(got.twin), ("no interval",))
    rules = words.described("rules")
    for name, control in finding.controls.items():
        outcome = ("beaten" if control.beaten else "not beaten") + (
            f". {rules[name]}" if name in rules else ""
        )
        remarks = [f"p\xa0=\xa0{formats.probability(control.p)}", outcome]
        found[f"controls.{name}"] = Quantity(
            f"control: {claim.controls[name]}", formats.number(control.null), tuple(remarks)
        )
    for name, gate in finding.gates.items():
        needed = (f"must be {claim.gates[name].requirement} for the claim to be judged",)
        found[f"gates.{name}"] = Quantity(claim.gates[name].statistic, formats.number(gate.value), needed)
    if finding.n is not None:
        found["n"] = Quantity(f"n, the number of {claim.unit}", formats.number(finding.n))
    if finding.depth is not None:
        state = f"the state after block {finding.depth - 1}" if finding.depth else "the embedding"
        found["depth"] = Quantity("the depth that is judged", str(finding.depth), (state,))
    return found | _readings(words) | {"place": Quantity("where it is measured", "", (_place(claim),))}


def key_of(words: Words, variable: str) -> str:
    """Which of `quantities` a sentence prints as `variable`. It is "" for anything else."""
    finding = words.finding
    first = next(iter(words.claim.criteria))
    match variable.split("."):
        case ["finding", "criteria", name, "twin"]:
            return f"twin.{name}"
        case ["finding", "criteria" | "controls" | "gates" as kind, name, _]:
            return f"{kind}.{name}"
        case ["finding", "n" | "depth" as name]:
            return name
        case ["finding", "estimate" | "interval"]:
            return f"criteria.{first}"
        case ["finding", "null"] if hardest := [
            name for name, got in finding.controls.items() if (got.null, got.p) == (finding.null, finding.p)
        ]:
            return f"controls.{hardest[0]}"
        case ["finding", "twin"]:
            return f"twin.{first}"
        case [name] if name in finding.criteria and words.values[name] == finding.criteria[name].value:
            return f"criteria.{name}"
        case [name] | ["finding", "details", name] if name in finding.details or name in words.readings:
            return f"readings.{name}"
    return ""


def traced_words(pieces: Sequence[Piece]) -> list[list[Token]]:
    """A sentence's words, each as its numbers and the characters around them."""
    found: list[list[Token]] = [[]]
    for text, key in pieces:
        for index, word in enumerate(text.split(" ")):
            found += [[]] if index else []
            for place, part in enumerate(around_numbers(word)):
                found[-1] += [Token(part, key if place % 2 else None)] if part else []
    return [word for word in found if word]


def undescribed(words: Words) -> list[str]:
    """The details and readings that a finding prints as numbers, and that `numbers` does not explain."""
    printed = (piece for piece in (*words.plain, *words.pieces) if len(around_numbers(piece.text)) > 1)
    keys = dict.fromkeys(key_of(words, piece.variable) for piece in printed)
    names = [key.removeprefix("readings.") for key in keys if key.startswith("readings.")]
    return [name for name in names if name not in words.written.get("numbers", {})]


def _readings(words: Words) -> dict[str, Quantity]:
    names = {name: name.replace("_", " ") for name in undescribed(words)} | words.described("numbers")
    found = {}
    for name, meaning in names.items():
        if key_of(words, name) != f"readings.{name}":
            continue
        value, read = words.values[name], words.readings.get(name)
        if isinstance(read, Estimate):
            remarks: tuple[str, ...] = (_uncertainty(read.interval),)
        else:  # A count, a place or a name has no interval to miss.
            remarks = ("no interval",) if isinstance(value, float) else ()
        found[f"readings.{name}"] = Quantity(meaning, cell(value), remarks)
    return found


def _place(claim: Claim) -> str:
    """How the claim's depth is chosen, with the value of each parameter that those words name."""

    def with_value(named: re.Match[str]) -> str:
        name = named[1].replace("_", " ")
        return f"{name} ({claim.parameters[named[1]]})" if named[1] in claim.parameters else name

    return re.sub(r"`([^`]+)`", with_value, claim.depth)


def _uncertainty(interval: Interval | None) -> str:
    return f"95% interval {formats.interval(interval)}" if interval else "no interval"

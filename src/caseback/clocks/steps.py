"""How stimuli and captures name shifts: "0" is a plain statement, and "2+3" is one shift after another."""

PLAIN = "0"


def parts(steps: str) -> list[int]:
    """Each shift, in steps round the cycle."""
    return [int(part) for part in steps.split("+")]


def total(steps: str) -> int:
    """The sum of the shifts."""
    return sum(parts(steps))


def is_double(steps: str) -> bool:
    """Whether it is one shift after another."""
    return len(parts(steps)) == 2


def is_single(steps: str) -> bool:
    """Whether it is one shift, and so neither a plain statement nor two shifts."""
    return steps != PLAIN and not is_double(steps)


def label(steps: str) -> str:
    """For a reader, as in "plain", "+2" and "+2 then +3"."""
    if steps == PLAIN:
        return "plain"
    return " then ".join(f"{part:+d}" for part in parts(steps)).replace("-", "−")

"""Users' plans."""

from collections.abc import Mapping


def upgraded_plan(tables: Mapping[str, object]) -> tuple[dict[str, object], list[str]]:
    """Today's tables, and what to tell the user."""
    return dict(tables), []

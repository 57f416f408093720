"""A figure's menus and sliders: what they can be set to, setting them, and saying how they are set."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from caseback.errors import CasebackError
from caseback.report.specs import Spec

_MOST_LISTED = 12


@dataclass(frozen=True)
class Input:
    """`name` is the field that it chooses, and `label` what the page shows. Its value is `state[key]`."""

    name: str
    label: str
    bind: Spec
    state: Spec
    key: str

    @property
    def options(self) -> list[tuple[Any, str]]:
        """Each value that it can take, with the words that the page shows for it."""
        values = self.bind.get("options")
        if values is None:
            low, high, step = self.bind.get("min", 0), self.bind.get("max", 100), self.bind.get("step", 1)
            values = [round(low + index * step, 10) for index in range(int((high - low) / step + 1e-9) + 1)]
        return list(zip(values, self.bind.get("labels") or map(str, values), strict=False))

    @property
    def setting(self) -> str:
        """As in "Depth: 8"."""
        value = self.state.get(self.key)
        return f"{self.label}: {next((shown for option, shown in self.options if option == value), value)}"

    def set(self, typed_name: str, wanted: Any) -> None:
        """Take a value, or the words shown for one. Under the control's label, those words come first."""
        by_value = {spelt: value for value, _ in self.options for spelt in _spellings(value)}
        by_words = {_loosely(shown): value for value, shown in reversed(self.options)}
        readings = [(by_value, str(wanted)), (by_words, _loosely(str(wanted)))]
        for known, text in readings if typed_name == self.name else reversed(readings):
            if text in known:
                self.state[self.key] = known[text]
                return
        listed = [str(v) if str(v) == shown else f"{v} ({shown})" for v, shown in self.options]
        some = listed if len(listed) <= _MOST_LISTED else [listed[0], "…", listed[-1]]
        raise CasebackError(f"{typed_name} cannot be {wanted!r}. Choose from {', '.join(some)}.")


def controls_of(spec: Spec) -> list[Input]:
    """Those of plain parameters, and the menus of a selection, such as the block and head that are open."""
    return [control for control in _bound(spec) if control.bind.get("input") in ("select", "range", "radio")]


def choose(figures: Sequence[Spec], choices: Mapping[str, Any], others: Sequence[str] = ()) -> None:
    """Set the controls of these figures, each named by its field or, as the page shows it, by its label.

    The `others` are the controls of files that are exported with them.
    """
    every = [control for figure in figures for control in controls_of(figure)]
    for name, wanted in choices.items():
        having = [control for control in every if control.name == name] or [
            control
            for control in every
            if _loosely(str(name)) in (_loosely(control.label), _loosely(control.name))
        ]
        if not having and name not in others:
            known = ", ".join(dict.fromkeys([*(control.name for control in every), *others]))
            raise CasebackError(f"No chosen figure has a control {name!r}. They have: {known or 'none'}.")
        for control in having:
            control.set(name, wanted)


def _bound(spec: Spec) -> Iterator[Input]:
    for param in spec.get("params", ()):
        bind, name = param.get("bind"), param["name"].removeprefix("chosen_")
        if not isinstance(bind, dict):
            continue
        if "select" not in param:
            yield Input(name, bind.get("name", name).strip(), bind, param, "value")
        elif isinstance(param.get("value"), list) and (fields := param["select"].get("fields")):
            for field in reversed(fields):  # Vega-Lite shows them in reverse.
                bound = bind if "input" in bind else bind.get(field, {})
                yield Input(field, bound.get("name", field).strip(), bound, param["value"][0], field)


def _spellings(value: Any) -> set[str]:
    """As Python writes it, and as a browser does."""
    return {str(value)} if isinstance(value, str) else {str(value), json.dumps(value).removesuffix(".0")}


def _loosely(text: str) -> str:
    """Without the differences that are hard to type or to see."""
    return " ".join(text.casefold().replace("−", "-").split())

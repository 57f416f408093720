"""One run of each world whose answer is known. `python -m calibration known` gives the rates."""

import pytest

from calibration.known import every_world, is_right


def case(world):
    name = f"{next(iter(world.expected))}, {world.kind}: {world.what}"
    return pytest.param(world, id=name, marks=[pytest.mark.slow] * world.slow)


@pytest.mark.parametrize("world", list(map(case, every_world())))
def test_a_world_gets_its_known_verdicts(world):
    found = world.findings(0)
    wrong = {
        id: (found[id].verdict, found[id].reason)
        for id, expected in world.expected.items()
        if not is_right(found[id], expected)
    }
    assert not wrong

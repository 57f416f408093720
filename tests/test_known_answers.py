"""One run of each world whose answer is known. `python -m calibration known` gives the rates."""

from fnmatch import fnmatchcase

import pytest

from calibration.known import every_world, is_right
from caseback.planning import catalogue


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


def test_every_kind_of_claim_has_a_mechanism_that_passes_and_an_impostor_that_does_not():
    kinds = [id for study in catalogue.installed().values() if study.ships for id in study.claims]

    def kind(id):
        return id if id in kinds else max((k for k in kinds if fnmatchcase(id, k.format("*"))), key=len)

    cases = [
        (kind(id), world.kind, wanted) for world in every_world() for id, wanted in world.expected.items()
    ]
    passing = {id for id, world, wanted in cases if world == "mechanism" and wanted == "supported"}
    failing = {id for id, world, wanted in cases if world == "impostor" and wanted != "supported"}
    assert (set(kinds) - passing, set(kinds) - failing) == (set(), set())

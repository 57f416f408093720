from types import SimpleNamespace as Bag

import pandas as pd
import pytest

from caseback.maths.intervals import Estimate
from caseback.studies.remarks import remarks


def last_block(accuracies, scores):
    concepts = Bag(accuracy={"unseen words": dict(enumerate(map(Estimate, accuracies)))})
    curve = pd.DataFrame({"series": "model", "depth": range(len(scores)), "value": scores})
    manifolds = Bag(sets={"months": Bag(id="manifolds.months", scores=curve)})
    (remark,) = remarks({"concepts": concepts, "manifolds": manifolds}, blocks=3)
    return remark.answer


def test_the_last_block_is_said_to_do_what_the_curves_show():
    said = last_block([0.1, 0.9, 0.87, 0.61], [0.9, 0.5, 0.6, 0.7])
    assert "falls from 87% to 61% (its lowest after any block)" in said
    assert "rises from 0.60 to 0.70 (it is as low after 2 other blocks)" in said
    assert "stays at 90%" in last_block([0.1, 0.95, 0.9, 0.9], [1, 1, 1, 1])


@pytest.mark.parametrize(
    ("handoff", "expected"), [(20, "Blocks 18 to 22 hold 3 of the 5"), (27, "25 to 27 hold 0")]
)
def test_induction_heads_are_counted_round_the_handoff(handoff, expected):
    heads = pd.DataFrame({"block": [3, 17, 18, 22, 22]})
    facts = Bag(patched=Bag(timings=[Bag(relation="r", handoff=handoff)]), claims={"r": Bag(handoff="id")})
    (remark,) = remarks({"facts": facts, "copying": Bag(induction=heads)}, blocks=28)
    assert expected in remark.answer


def test_a_remark_needs_its_studies_to_have_measured_something():
    assert (
        remarks({"facts": Bag(patched=None), "copying": Bag(induction=None), "lens": Bag()}, blocks=4) == []
    )

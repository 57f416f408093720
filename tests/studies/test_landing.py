import numpy as np

from calibration import clocks, hands
from caseback.clocks.face import Face
from caseback.clocks.hands import Hands
from caseback.clocks.judged import Judged
from caseback.maths.blends import Blend
from caseback.studies.turns.analyse import land


def test_prompts_that_mostly_stay_at_their_start_do_not_clear_the_landing_control():
    table, rng = clocks.prompts(5, 7, 1), np.random.default_rng(0)
    angles = 2 * np.pi * np.arange(7) / 7
    face = Face(clocks.prompts(1, 7, 0), np.column_stack([np.cos(angles), np.sin(angles)])[:, None])

    def control(arriving):
        points = face.stated[(table.start.to_numpy() + (np.arange(35) < arriving)) % 7]
        turned = Hands(face, table, points, Blend(*np.zeros((len(Blend._fields), 35, 1))), points)
        return land(Judged(turned, hands.RULE), rng).controls["relabelings"]

    few, most = control(14), control(21)
    assert (few.cleared, most.cleared) == (False, True) and max(few.p, most.p) <= 0.05

"""An argument that cannot be read as it was meant is refused, with its cause."""

import numpy as np
import pandas as pd
import pytest
import tiny

import caseback
from caseback.inputs.text import DEFAULT_TEXT

TEXT, TEXTS = "The capital of France is", ["The capital of France is", "Today it is"]
PAIR = caseback.Pair(TEXT, "The capital of Japan is", " Paris", " Tokyo")
ONES = np.ones(32)
states, score = caseback.Model.states, caseback.Model.score
SERIES = pd.Series(TEXTS), pd.Series(["Paris", "Monday"])


@pytest.mark.parametrize(
    ("method", "arguments", "options", "cause"),
    [
        (states, [pd.DataFrame({"text": TEXTS, "label": [0, 1]})], {}, "one of its columns"),
        (states, [pd.Series([TEXT, None])], {}, "number 2 is"),
        (states, [{"a": TEXT}], {}, "A dict"),
        (states, [None], {}, "must be text"),
        (states, [TEXT], {"positions": []}, "selects no position"),
        (states, [TEXT], {"positions": [0.5]}, "does not name positions"),
        (states, [TEXT, "pattern"], {}, "no site 'pattern' to read"),
        (score, [TEXTS, pd.Series(["Paris", np.nan])], {}, "Each answer must be text"),
        (score, [TEXTS, {"Paris", "Monday"}], {}, "no order"),
        (score, [SERIES[0], SERIES[1][::-1]], {}, "two orders"),
        (score, [TEXT, "Paris", "no"], {}, "True or False"),
        (caseback.lens, [TEXT], {"top": 1.5}, "`top` must be"),
        (caseback.lens, [TEXT], {"position": [0.5]}, "does not name positions"),
        (caseback.patch, [PAIR], {"blocks": [True]}, "`blocks` must be"),
        (caseback.patch, [PAIR], {"window": 3.0}, "`window` must be"),
        (caseback.patch, [PAIR], {"metric": "kl"}, "must be a function"),
        (caseback.patch, [PAIR], {"metric": lambda logits, pair: logits}, "Give one number"),
        (caseback.patch, [PAIR, ["mlp"]], {}, "no site"),
        (caseback.ablate, [TEXTS], {"sets": [[(True, 0)]]}, "`sets` must be"),
        (caseback.attention_patterns, [TEXT], {"blocks": "all"}, "`blocks` must be"),
        (caseback.head_scores, [], {"seed": -1}, "`seed` must be"),
        (caseback.steer, [TEXT, np.ones((13, 32)), "Paris", "Tokyo"], {}, "model of 12 blocks"),
        (caseback.steer, [TEXT, ONES, "Paris", " Paris"], {}, "none that is both"),
        (caseback.steer, [TEXT, ONES, "Paris", "Tokyo"], {"positions": []}, "has no token"),
        (caseback.steer, [TEXT, ONES, "Paris", "Tokyo"], {"doses": "high"}, "finite numbers"),
        (caseback.generate, [TEXT], {"tokens": True}, "`tokens` must be"),
        (caseback.generate, [TEXT, ONES], {"block": [1, 2]}, "`block` must be"),
        (caseback.residual_statistics, [str(DEFAULT_TEXT)], {}, "names a file"),
        (caseback.residual_statistics, ["corpus.txt"], {}, "names a file"),
        (caseback.residual_statistics, [pd.DataFrame({"a": TEXTS, "b": TEXTS})], {}, "one of its columns"),
        (caseback.residual_statistics, [], {"window": 16.5}, "`window` must be"),
    ],
)
def test_what_cannot_be_read_is_refused(method, arguments, options, cause):
    with pytest.raises(caseback.CasebackError, match=cause):
        method(tiny.model("llama"), *arguments, **options)


def test_some_depths_of_a_model_s_own_direction_still_steer_it():
    model = tiny.model("llama")
    whole = caseback.direction(model, *TEXTS)
    full, part = (
        caseback.steer(model, TEXT, vector, "Paris", "Tokyo", blocks=1)
        for vector in (whole, whole.sel(depth=[0, 1, 2]))
    )
    assert part.equals(full)

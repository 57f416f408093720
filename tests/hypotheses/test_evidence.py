"""Evidence from any kind of array is read as it was meant, or refused."""

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

from caseback import CasebackError, Evidence

WORDS, VALUES = ["a", "b", "c"], [1.0, 2.0, 4.0]
DRAWS = np.arange(9.0).reshape(3, 3)  # It is square, so that its shape cannot give a transpose away.
NAMED = xr.DataArray(VALUES, {"word": WORDS})
NAMED_DRAWS = xr.DataArray(DRAWS, {"word": WORDS}, ("draw", "word"))
SERIES, FRAME = NAMED.to_series(), pd.DataFrame(DRAWS, columns=WORDS)
BACKWARDS = {"word": WORDS[::-1]}


@pytest.mark.parametrize(
    ("values", "draws"),
    [
        (VALUES, DRAWS.tolist()),
        (iter(VALUES), list(DRAWS)),
        (torch.tensor(VALUES, requires_grad=True).bfloat16(), torch.tensor(DRAWS).bfloat16()),
        (list(torch.tensor(VALUES, requires_grad=True)), list(torch.tensor(DRAWS, requires_grad=True))),
        (NAMED, NAMED_DRAWS.T),
        (NAMED, NAMED_DRAWS.sel(BACKWARDS).T),
        (NAMED, list(NAMED_DRAWS.sel(BACKWARDS))),
        (NAMED, FRAME[WORDS[::-1]]),
        (VALUES, NAMED_DRAWS.T),
        (SERIES, FRAME.T.loc[WORDS[::-1]]),
        (SERIES, DRAWS),
        (SERIES.to_dict(), NAMED_DRAWS.sel(BACKWARDS)),
    ],
)
def test_every_kind_of_array_gives_the_same_numbers(values, draws):
    evidence = Evidence(values, controls={"shuffled": draws})
    assert evidence.values.tolist() == VALUES
    assert evidence.controls["shuffled"].tolist() == DRAWS.tolist()


def test_labels_come_from_the_coordinate_and_groups_follow_it():
    evidence = Evidence(NAMED, {"one": SERIES[::-1]}, groups=pd.Series({"c": 7, "a": 5, "b": 5}))
    assert (evidence.labels, evidence.groups) == (WORDS, ["5", "5", "7"])
    assert evidence.controls["one"].tolist() == [VALUES]
    assert Evidence(VALUES, {"one": SERIES[::-1]}, labels=WORDS).controls["one"].tolist() == [VALUES]


@pytest.mark.parametrize(
    ("values", "more", "cause"),
    [
        ([], {}, "nothing in the values"),
        (1.5, {}, "one value for each item"),
        (DRAWS, {}, r"shape \[3, 3\]"),
        ([1, float("nan")], {}, r"NaN or infinity in the values: 1 of 2, first at \[1\]"),
        (np.ma.masked_equal([1, 2], 2), {}, "NaN"),
        (["1", "2"], {}, "Only numbers"),
        ([1, None], {}, "not None"),
        ({1.0, 2.0}, {}, "Only numbers"),
        (VALUES, {"controls": DRAWS}, "a dict of named controls"),
        (VALUES, {"controls": {0: DRAWS}}, "must be text"),
        (VALUES, {"controls": {"c": DRAWS[:2].T}}, "Transpose it"),
        (VALUES, {"controls": {"c": 0.5}}, r"must be \[draw, 3\]"),
        (VALUES, {"controls": {"c": [[1, 2, 3], [1]]}}, "differ in length"),
        (VALUES, {"controls": {"c": DRAWS[:0]}}, "nothing in the control"),
        (VALUES, {"controls": {"c": DRAWS + np.inf}}, "infinity in the control"),
        (VALUES, {"controls": {"c": xr.DataArray(DRAWS)}}, "not clear which axis"),
        (NAMED, {"controls": {"c": NAMED_DRAWS.mean("word")}}, "not clear which axis"),
        (NAMED, {"controls": {"c": NAMED.assign_coords(word=["a", "b", "z"])}}, "not named as"),
        (VALUES, {"groups": [1, 2]}, "2 groups for 3 values"),
        (VALUES, {"groups": [1, None, 2]}, "missing"),
        (VALUES, {"labels": "abc"}, "an entry for each value"),
    ],
)
def test_bad_evidence_is_refused_with_its_cause(values, more, cause):
    with pytest.raises(CasebackError, match=cause):
        Evidence(values, **more)

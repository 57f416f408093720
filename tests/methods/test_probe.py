import itertools

import numpy as np
import pandas as pd
import pytest
import tiny

import caseback
from caseback.maths.classifiers import dealt_folds, fit_classifier, shuffled_labels

DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
COUNTRIES = ["France", "Japan", "Spain"]
TABLE = pd.DataFrame(
    {"text": f"{lead} {day} {country}", "day": day, "country": country}
    for lead, day, country in itertools.product(["It is", "Today", "Right now it is"], DAYS, COUNTRIES)
)


@pytest.fixture(scope="module")
def model():
    return tiny.model("llama")


def test_the_last_word_is_read_and_shuffled_labels_are_not(model):
    found = caseback.probe(model, TABLE.text, TABLE.country.astype("category"), TABLE.day)
    assert found.accuracy.dims == found.control.dims == ("depth",)
    assert found.accuracy[0] == 1 and abs(found.control - 1 / 3).max() < 0.12
    assert found.predicted[:, 0].values.tolist() == TABLE.country.tolist()
    assert found.direction.dims == ("label", "depth", "width") and found.label.values.tolist() == COUNTRIES
    assert found.identical(caseback.probe(model, list(TABLE.text), TABLE.country.to_numpy(), list(TABLE.day)))


def test_groups_stop_a_probe_from_remembering_words(model):
    labels = TABLE.day.isin(DAYS[::2])
    loose, grouped = (
        caseback.probe(model, TABLE.text, labels, groups, position=-2) for groups in (None, TABLE.day)
    )
    assert loose.accuracy[0] == 1 and grouped.accuracy[0] < 0.75


def test_duplicates_are_held_out_together(model):
    labels = np.random.default_rng(0).permutation(20) % 2
    found = caseback.probe(model, [f"It is {n} later" for n in range(20)] * 5, np.tile(labels, 5), ridge=1e-3)
    guesses = found.predicted.values.reshape(5, 20, -1)
    assert (guesses == guesses[0]).all() and found.accuracy.max() < 0.9, "Remembering would give 1."


def test_a_depth_with_one_state_gives_the_commonest_label_and_no_direction(model):
    found = caseback.probe(model, TABLE.text + " is", TABLE.country == "Japan").sel(depth=0)
    assert found.accuracy == found.majority == 2 / 3 and not found.direction.any()


def test_the_direction_points_to_the_later_label_and_steers(model):
    labels = TABLE.country == "Japan"
    found = caseback.probe(model, TABLE.text, labels)
    along = (model.states(TABLE.text) * found.direction).sum("width").values
    assert (
        found.direction.attrs["towards"] == "True" and (along[labels].mean(0) > along[~labels].mean(0)).all()
    )
    flipped = caseback.probe(model, TABLE.text, ~labels).direction
    ahead, back = (
        caseback.steer(model, "It is", vector, "Tokyo", "Paris") for vector in (found.direction, flipped)
    )
    np.testing.assert_allclose(ahead.slope, -back.slope, atol=1e-3)
    assert abs(ahead.slope).max() > 0.1


@pytest.mark.parametrize("count", [12, 200])
def test_the_classifier_is_weighted_ridge_regression(count):
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(count, 20)) * np.geomspace(1, 500, 20) + 7, np.arange(count) % 4 // 3
    roots = np.sqrt(count / (2 * np.bincount(labels)[labels]))[:, None]
    rows = np.vstack([roots * np.c_[points, np.ones(count)], np.c_[np.diag(points.std(0)) * 2, np.zeros(20)]])
    expected, *_ = np.linalg.lstsq(rows, np.vstack([roots * np.eye(2)[labels], np.zeros((20, 2))]))
    found = fit_classifier(points, labels, 2, ridge=4 / 20)
    np.testing.assert_allclose(np.vstack([found.weights, found.bias]), expected, atol=1e-9)


def test_folds_and_shuffles_keep_groups_whole():
    groups = np.repeat(np.arange(23), np.arange(23) % 3 + 1)
    labels = (groups >= 21).astype(int)
    for rng in map(np.random.default_rng, range(20)):
        folds, shuffled = dealt_folds(labels, groups, 5, rng), shuffled_labels(labels, groups, rng)
        assert len(set(zip(groups, folds, shuffled, strict=True))) == 23
        assert len(set(folds)) == 5 and len(set(folds[labels == 1])) == 2


def test_a_first_token_among_later_ones_is_warned_of(model):
    with pytest.warns(caseback.CasebackWarning, match="first token"):
        caseback.probe(model, ["The", "It is", "Today is", "Right now"], [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("labels", "options", "message"),
    [
        (TABLE.country[:5], {}, "63 prompts and 5 labels"),
        (TABLE.country[::-1], {}, "two orders"),
        ("country", {}, "a list or a column"),
        (TABLE, {}, "a list or a column"),
        (TABLE.country.where(TABLE.index != 3), {}, "number 4 is"),
        (["a"] * 63, {}, "two labels or more"),
        (["rare"] + ["usual"] * 62, {}, "'rare'"),
        (np.linspace(0, 1, 63), {}, "in bins"),
        (TABLE.country, {"groups": TABLE.country}, "one group"),
        (TABLE.country, {"position": slice(50, None)}, "has no token"),
        (TABLE.country, {"folds": 1}, "`folds` must be"),
        (TABLE.country, {"ridge": 0}, "`ridge` must be"),
    ],
)
def test_bad_requests_are_refused(model, labels, options, message):
    with pytest.raises(caseback.CasebackError, match=message):
        caseback.probe(model, TABLE.text, labels, **options)

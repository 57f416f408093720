import numpy as np

from caseback.maths import doses, nulls, probes


def nearest(points, labels, point):
    directions = np.array(
        [points[labels == c].mean(0) - points[labels != c].mean(0) for c in np.unique(labels)]
    )
    return (directions @ (point - points.mean(0)) / np.linalg.norm(directions, axis=1)).argmax()


def test_guesses_equal_a_plain_refit_for_each_item_and_relabeling():
    rng = np.random.default_rng(0)
    points, unseen = rng.normal(size=(20, 6)) + 3, rng.normal(size=(9, 6)) + 3
    labels = rng.permuted(np.tile(np.repeat([0, 1, 2, 3], [2, 4, 6, 8]), (5, 1)), axis=1)
    left_out = [
        [nearest(np.delete(points, i, 0), np.delete(row, i), points[i]) for i in range(20)] for row in labels
    ]
    assert probes.left_out_guesses(points, labels).tolist() == left_out
    expected = [[nearest(points, row, point) for point in unseen] for row in labels]
    assert probes.unseen_guesses(points, labels, unseen).tolist() == expected


def test_planted_classes_are_found_and_noise_is_not():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(10), 12)
    centres, noise = rng.normal(size=(10, 200)), rng.normal(size=(2, 120, 200))
    for (points, unseen), found in ((centres[labels] + noise, True), (noise, False)):
        for guesses in (
            probes.left_out_guesses(points, labels[None]),
            probes.unseen_guesses(points, labels[None], unseen),
        ):
            assert (guesses == labels).mean() > 0.95 if found else (guesses == labels).mean() < 0.2


def test_predictions_equal_a_plain_ridge_fit_for_each_fold():
    rng = np.random.default_rng(0)
    (fitted, shown), targets, folds = (
        rng.normal(size=(2, 12, 5)),
        rng.normal(size=(3, 12)),
        np.arange(12) // 4,
    )
    got = probes.held_out_predictions(fitted, shown, folds, targets, ridge=0.1)
    for fold in range(3):
        x, y = fitted[folds != fold], targets[:, folds != fold].T
        centred = x - x.mean(0)
        weights = np.linalg.solve(centred.T @ centred + 0.1 * fitted.var(0).sum() * np.eye(5), centred.T @ y)
        expected = (shown[folds == fold] - x.mean(0)) @ weights + y.mean(0)
        np.testing.assert_allclose(got[:, folds == fold], expected.T, atol=1e-10)


def test_digit_tokens_alone_fool_random_folds_but_not_held_out_decades():
    rng, values = np.random.default_rng(0), np.arange(100)
    digits = rng.normal(size=(10, 300))[values // 10] + rng.normal(size=(10, 300))[values % 10]
    line = digits + np.outer(values, rng.normal(size=300)) / 20

    def fit(points, folds):
        return probes.r_squared(probes.held_out_predictions(points, points, folds, values, 0.01), values)

    assert fit(digits, rng.permutation(values) // 10) > 0.9
    assert fit(digits, values // 10) < 0.1
    assert fit(line, values // 10) > 0.8


def test_slopes_run_between_the_extreme_doses_in_any_order():
    assert doses.slopes(np.array([[99, 3, -1]]), np.array([0, 0.5, -0.5])).tolist() == [4]


def test_shuffled_labels_are_beaten_by_a_planted_contrast_and_not_by_noise():
    rng = np.random.default_rng(0)

    def p_value(strength):
        states, readout = rng.normal(size=(16, 30)), rng.normal(size=30)
        states[:8] += strength * readout
        true = states[:8].mean(0) - states[8:].mean(0)
        vectors = np.vstack([true, doses.shuffled_directions(states, 8, 99, rng)])
        return nulls.against_relabelings(vectors @ readout / np.linalg.norm(vectors, axis=1)).p

    assert p_value(1) <= 0.02
    assert np.mean([p_value(0) <= 0.05 for _ in range(300)]) < 0.08

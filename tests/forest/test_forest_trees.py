"""Single trees against scikit-learn's, and against splits found by trying everything."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

from pm25grid.forest import ForestRegressor
from pm25grid.forest.growing import SAMPLE
from pm25grid.forest.sorting import MOST_ROWS


def one_tree(**settings):
    return ForestRegressor(1, bootstrap=False, random_state=0, **settings)


def squared_error(model, X, y, weight=None):
    return np.average((model.fit(X, y, weight).predict(X) - y) ** 2, weights=weight)


@given(
    rows=st.integers(2, MOST_ROWS + 20) | st.integers(MOST_ROWS, SAMPLE),
    columns=st.sampled_from([1, 2, 5, 8, 13, 47, 48, 64, 70]),
    levels=st.sampled_from([2, 7, 250]),
    min_leaf=st.sampled_from([1, 1, 3, 40]),
    weighted=st.booleans(),
    missing=st.booleans(),
    seed=st.integers(0, 2**30),
)
@pytest.mark.parametrize("repeat", range(5))
def test_a_split_is_as_good_as_the_exact_best(repeat, rows, columns, levels, min_leaf, weighted, missing, seed):
    random = np.random.default_rng([seed, repeat])
    X = random.integers(levels, size=(rows, columns)).astype(float)
    y = random.normal(size=rows) + 0.5 * (X[:, -1] > levels / 3)
    if missing:
        X[random.random(X.shape) < 0.2] = np.nan
    weight = random.uniform(0.3, 3, rows) if weighted else None
    settings = {"max_depth": 1, "min_samples_leaf": min_leaf}
    exact = squared_error(DecisionTreeRegressor(**settings), X, y, weight)
    tolerance = (5e-3 if weighted else 5e-4) * y.var()
    assert squared_error(one_tree(**settings), X, y, weight) == pytest.approx(exact, abs=tolerance)


def test_a_deep_tree_and_its_importances_match_scikit_learn():
    random = np.random.default_rng(0)
    X = random.integers(200, size=(2000, 6))
    y = np.sin(X[:, 0] / 20) + X[:, 1] * X[:, 2] / 2e4 + random.normal(0, 0.1, 2000)
    ours, theirs = (
        one_tree(min_samples_leaf=20).fit(X, y),
        DecisionTreeRegressor(min_samples_leaf=20).fit(X, y),
    )
    assert np.isclose(ours.predict(X), theirs.predict(X), atol=1e-5).mean() > 0.9
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-3)


@pytest.mark.parametrize(("rows", "min_leaf"), [(500, 4), (9000, 7), (9000, 300), (40_000, 500)])
def test_leaves_are_weighted_means_of_enough_rows(rows, min_leaf):
    random = np.random.default_rng(1)
    X, y, weight = random.random((rows, 3)), random.standard_t(2, rows), random.uniform(0.1, 5, rows)
    values, leaf = np.unique(one_tree(min_samples_leaf=min_leaf).fit(X, y, weight).predict(X), return_inverse=True)
    assert min_leaf <= np.bincount(leaf).min() < 1.2 * min_leaf
    np.testing.assert_allclose(values, np.bincount(leaf, weight * y) / np.bincount(leaf, weight), atol=1e-5)


def test_depth_and_smallest_split_are_kept():
    X = np.arange(64.0)[:, None]
    assert len(set(one_tree(max_depth=3).fit(X, X[:, 0]).predict(X))) == 8
    assert len(set(one_tree(min_samples_split=4).fit(X, X[:, 0]).predict(X))) == 32
    assert len(set(one_tree(min_samples_split=5).fit(X, X[:, 0]).predict(X))) == 16


@pytest.mark.parametrize(("scale", "offset"), [(1e-30, 0), (1e200, 0), (1, 1e9)])
def test_the_size_of_the_target_does_not_matter(scale, offset):
    random = np.random.default_rng(2)
    X, y = random.random((200, 3)), random.random(200)
    predicted = one_tree().fit(X, y * scale + offset).predict(X)
    np.testing.assert_allclose((predicted - offset) / scale, y, atol=1e-6)


@pytest.mark.parametrize("rows", [1, 50, 5000])
def test_a_constant_target_is_not_split(rows):
    X = np.random.default_rng(3).random((rows, 2))
    model = ForestRegressor(3).fit(X, np.full(rows, 1e9 / 7))
    assert (model.predict(X) == 1e9 / 7).all()
    assert not model.feature_importances_.any()
    assert len(model.forest_.words) == 3 * 4


def test_growth_goes_on_when_the_drawn_columns_are_constant():
    X = np.zeros((200, 90))
    X[:, 77] = y = np.arange(200)
    np.testing.assert_allclose(one_tree(max_features=1).fit(X, y).predict(X), y, atol=1e-4)


def test_a_rare_row_that_the_sample_misses_is_still_split_off():
    X, y = np.zeros((100_000, 2)), np.zeros(100_000)
    X[54_321, 1] = y[54_321] = 1
    np.testing.assert_array_equal(one_tree().fit(X, y).predict(X), y)


def test_a_split_without_gain_is_taken_if_the_node_is_mixed():
    X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    np.testing.assert_array_equal(one_tree().fit(X, [0, 1, 1, 0]).predict(X), [0, 1, 1, 0])


def test_equal_columns_share_importance_equally():
    random = np.random.default_rng(4)
    X = np.repeat(random.random((300, 1)), 11, axis=1)
    model = ForestRegressor(300, max_features=9, random_state=0).fit(X, random.random(300))
    np.testing.assert_allclose(model.feature_importances_, 1 / 11, rtol=0.1)


def test_a_cut_falls_halfway_across_the_gap_in_its_node():
    X = np.array([[0, 0], [0, 100], *[[1, value] for value in range(101)]])
    model = one_tree().fit(X, [0, 1] + [50] * 101)
    np.testing.assert_allclose(model.predict([[0, 48], [0, 52]]), [0, 1], atol=1e-5)

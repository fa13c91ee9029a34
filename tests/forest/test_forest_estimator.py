import numpy as np
import pytest
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.utils.estimator_checks import check_estimator

from pm25grid.forest import ForestRegressor
from pm25grid.forest.sampling import alias_table

RANDOM_DRAWS = "a weight of 2 and a repeated row lead to different random draws"


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_scikit_learns_estimator_checks():
    impossible = {"check_sample_weight_equivalence_on_dense_data": RANDOM_DRAWS}
    results = check_estimator(ForestRegressor(5), expected_failed_checks=impossible)
    assert sum(result["status"] == "passed" for result in results) > 50


def test_parameters_and_defaults_are_scikit_learns():
    assert ForestRegressor().get_params().items() <= RandomForestRegressor().get_params().items()


@pytest.mark.parametrize(
    "settings",
    [{"max_features": "sqrt"}, {"max_features": 0.5, "min_samples_leaf": 0.002, "max_samples": 0.4}],
)
def test_scores_and_importances_agree_with_scikit_learn(settings):
    X, y = make_friedman1(7000, noise=1, random_state=0)
    random = np.random.default_rng(0)
    X[(random.random(X.shape) < 0.2) & (y[:, None] > 14)] = np.nan
    weight = random.uniform(0.2, 2, 4000)
    ours, theirs = (
        kind(40, oob_score=True, random_state=0, **settings).fit(X[:4000], y[:4000], weight)
        for kind in (ForestRegressor, RandomForestRegressor)
    )
    assert ours.score(X[4000:], y[4000:]) == pytest.approx(theirs.score(X[4000:], y[4000:]), abs=0.008)
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.008)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=0.03)


def test_out_of_bag_rows_are_those_that_the_tree_did_not_see():
    X, y = np.arange(250.0)[:, None], np.random.default_rng(0).random(250)
    with pytest.warns(UserWarning, match="drawn by every tree"):
        model = ForestRegressor(1, oob_score=True, random_state=0).fit(X, y)
    seen = np.isnan(model.oob_prediction_)
    np.testing.assert_array_equal(seen, np.isclose(model.predict(X), y, rtol=0, atol=1e-6))
    np.testing.assert_array_equal(model.oob_prediction_[~seen], model.predict(X)[~seen])
    assert seen.mean() == pytest.approx(0.632, abs=0.06)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_weights_set_the_mean_and_zero_removes_a_row(bootstrap):
    y, weight = np.tile([0, 1, 1e6], 200), np.tile([1, 3, 0], 200)
    model = ForestRegressor(50, bootstrap=bootstrap, random_state=0).fit(np.zeros((600, 1)), y, weight)
    assert model.predict([[0]])[0] == pytest.approx(0.75, abs=0.01)


@pytest.mark.parametrize("spread", [0, 0.1, 5])
def test_the_alias_table_gives_each_row_its_share(spread):
    weight = np.random.default_rng(0).lognormal(0, spread, 500) * (np.arange(500) % 7 > 0)
    keep, alias = alias_table(weight)
    share = keep.clip(0, 1) + np.bincount(alias, 1 - keep.clip(0, 1), 500)
    np.testing.assert_allclose(share, weight / weight.mean(), atol=1e-9)


@pytest.mark.parametrize(
    "settings",
    [
        {"n_estimators": 0},
        {"max_features": 0},
        {"min_samples_leaf": 0},
        {"bootstrap": False, "oob_score": True},
    ],
)
def test_impossible_settings_are_refused(settings):
    with pytest.raises(ValueError, match=list(settings)[-1]):
        ForestRegressor(**settings).fit([[0], [1]], [0, 1])

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pm25grid.forest import ForestRegressor
from pm25grid.forest.binning import Planes


def codes(training, values=None, cells=0):
    training = np.asarray(training, np.float32)
    values = training if values is None else np.asarray(values, np.float32)
    planes = Planes.of(0, training, cells)
    out = np.empty((len(planes), len(values)), np.uint8)
    for plane in range(len(planes)):
        planes.encode(plane, values, out[plane])
    return out


def bins(training, **options):
    return codes(training, **options).sum(axis=0)


@given(arrays(np.float32, st.integers(1, 200), elements=st.floats(width=32, allow_nan=False)))
def test_few_values_get_a_bin_each_in_order(values):
    np.testing.assert_array_equal(bins(values), np.unique(values, return_inverse=True)[1])


def test_neighbouring_floats_are_told_apart():
    values = (np.arange(9, dtype=np.int32) + np.float32(1).view(np.int32)).view(np.float32)
    np.testing.assert_array_equal(bins(values), np.arange(9))


def test_a_missing_value_leaves_the_edges_and_lies_at_either_end():
    values = np.append(np.random.default_rng(0).normal(size=5000), np.nan)
    below, above = codes(values)
    assert len(set(below)) > 245
    assert below[-1] < below[:-1].min()
    assert above[-1] > above[:-1].max()


def test_a_missing_value_never_met_in_training_counts_as_the_median():
    assert codes(np.arange(101), [np.nan, 50]).tolist() == [[50, 50]]


def test_a_mostly_zero_column_keeps_its_detail():
    values = np.append(np.zeros(99_000), np.random.default_rng(1).lognormal(size=1000))
    assert len(set(bins(values))) > 245


def test_a_long_tail_is_not_one_bin():
    values = np.sort(np.random.default_rng(2).lognormal(size=100_000))
    assert len(set(bins(values)[-300:])) > 15


def test_every_day_of_the_year_can_have_its_own_value():
    day = np.tile(np.arange(1, 367), 3)[:, None]
    y = np.random.default_rng(3).random(367)[day[:, 0]]
    np.testing.assert_allclose(ForestRegressor(1, bootstrap=False).fit(day, y).predict(day), y, atol=1e-6)


@pytest.mark.parametrize(("cells", "fewest", "most"), [(400, 250, 256), (240_000, 980, 1021)])
def test_a_static_column_is_as_fine_as_the_grid(cells, fewest, most):
    assert fewest <= len(set(bins(np.random.default_rng(4).random(cells), cells=cells))) <= most

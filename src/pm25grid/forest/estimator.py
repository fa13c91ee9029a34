"""The forest as a scikit-learn estimator."""

import math
import warnings
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, check_random_state
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from pm25grid.columns import Column
from pm25grid.forest.fitting import fit
from pm25grid.forest.interface import ForestOptions, check_rows

_COUNT = Interval(Integral, 1, None, closed="left")
_SHARE = Interval(RealNotInt, 0, 1, closed="right")


def _as_columns(table: np.ndarray) -> tuple[list[Column], np.ndarray, np.ndarray]:
    """Each row as a day of a single cell."""
    day, cell = np.arange(len(table), dtype=np.int32), np.zeros(len(table), np.int32)
    return [Column(values[:, None], day, cell[:1]) for values in table.T], day, cell


class ForestRegressor(RegressorMixin, BaseEstimator):
    """A random forest on binned predictors, for one target and squared error. NaN is a missing value.

    The parameters have the names, meanings and defaults of `sklearn.ensemble.RandomForestRegressor`. Fitting sets
    `feature_importances_`, and with `oob_score` also `oob_score_` and `oob_prediction_`, which is NaN for a row
    that every tree drew. Results do not depend on `n_jobs`.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_estimators": [_COUNT],
        "max_depth": [_COUNT, None],
        "min_samples_split": [Interval(Integral, 2, None, closed="left"), _SHARE],
        "min_samples_leaf": [_COUNT, Interval(RealNotInt, 0, 1, closed="neither")],
        "max_features": [_COUNT, _SHARE, StrOptions({"sqrt", "log2"}), None],
        "bootstrap": ["boolean"],
        "oob_score": ["boolean", callable],
        "n_jobs": [Integral, None],
        "random_state": ["random_state"],
        "max_samples": [_COUNT, Interval(RealNotInt, 0, None, closed="neither"), None],
    }

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: float | str | None = 1.0,
        bootstrap: bool = True,
        oob_score: Any = False,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = None,
        max_samples: float | None = None,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.bootstrap = bootstrap
        self.oob_score = oob_score
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.max_samples = max_samples

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        self._validate_params()
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            raise ValueError("oob_score and max_samples need bootstrap=True.")
        table, target = validate_data(self, X, y, dtype=np.float32, ensure_all_finite="allow-nan", y_numeric=True)
        target = target.astype(np.float64)
        weight = None
        if sample_weight is not None:
            weight = _check_sample_weight(sample_weight, table, dtype=np.float64, ensure_non_negative=True)
        columns, day, cell = _as_columns(table)
        check_rows(day, cell, target, weight)
        fitted = fit(
            columns,
            day,
            cell,
            target,
            self._options(*table.shape),
            draws=self._draws(len(table), weight),
            seed=check_random_state(self.random_state).randint(2**31 - 1),
            weight=weight,
            threads=effective_n_jobs(self.n_jobs),
            out_of_bag=bool(self.oob_score),
            max_depth=self.max_depth,
        )
        self.forest_: Any = fitted.forest
        self.feature_importances_ = fitted.importances
        for stale in "oob_prediction_", "oob_score_":
            self.__dict__.pop(stale, None)
        if fitted.out_of_bag is not None:
            self._score_out_of_bag(target, fitted.out_of_bag)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        table = validate_data(self, X, dtype=np.float32, ensure_all_finite="allow-nan", reset=False)
        return self.forest_.predict_rows(*_as_columns(table), effective_n_jobs(self.n_jobs), np.float64)

    def _options(self, rows: int, columns: int) -> ForestOptions:
        def count(value: float) -> int:
            return int(value) if isinstance(value, Integral) else math.ceil(value * rows)

        tried = self.max_features or columns
        if isinstance(tried, str):
            tried = math.sqrt(columns) if tried == "sqrt" else math.log2(columns)
        elif not isinstance(tried, Integral):
            tried *= columns
        min_split = max(2, count(self.min_samples_split))
        return ForestOptions(self.n_estimators, max(1, int(tried)), min_split, count(self.min_samples_leaf))

    def _draws(self, rows: int, weight: np.ndarray | None) -> int:
        if self.max_samples is None:
            return rows if self.bootstrap else 0
        if isinstance(self.max_samples, Integral):
            return int(self.max_samples)
        return max(1, int(self.max_samples * (rows if weight is None else weight.sum())))

    def _score_out_of_bag(self, target: np.ndarray, predicted: np.ndarray) -> None:
        known = ~np.isnan(predicted)
        if not known.all():
            message = f"{(~known).sum()} rows were drawn by every tree and are left out of oob_score_. Use more trees."
            warnings.warn(message, stacklevel=3)
        score = self.oob_score if callable(self.oob_score) else r2_score
        self.oob_prediction_ = predicted
        self.oob_score_ = score(target[known], predicted[known]) if known.any() else math.nan

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

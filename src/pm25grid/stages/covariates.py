"""The predictors as kriging sees them, and the test for cells unlike any monitor's."""

from dataclasses import dataclass

import numpy as np

from pm25grid.predictors.features import Feature, Features

CALENDAR = ("day_of_year", "month", "day_of_week")
# A cell is extrapolated when a static predictor is beyond the monitors' range by this share of that range.
BEYOND = 0.1
C = dict(land="asinh", daily="ctm")


@dataclass(frozen=True)
class Scaling:
    """Rows of (lowest, centre, spread, highest) at the monitors. Values are held within their range."""

    static: np.ndarray
    daily: np.ndarray
    offset: float

    def covariates(self, features: Features, hotspot: np.ndarray) -> np.ndarray:
        """(places, covariates): one, the hotspot flag, and each static predictor."""
        columns = [np.ones(len(hotspot)), hotspot]
        for values, limits in zip(_static(features), self.static, strict=True):
            # Land use is skewed, and one city centre should not decide a slope.
            z = _standardise(values, limits)
            columns.append(np.arcsinh(z) if C["land"] == "asinh" else z if C["land"] == "lin" else 0 * z)
        return np.array(columns, np.float32).T

    def drifts(self, features: Features) -> np.ndarray:
        """(predictors, days, places)"""
        drifts = np.empty((len(self.daily), len(features.days), len(features.places)), np.float32)
        for drift, feature, limits in zip(drifts, _daily(features), self.daily, strict=True):
            column = feature.column
            drift[:] = _standardise(_rescaled(feature, self.offset), limits)[column.step][:, column.pixel]
        return drifts

    def extrapolated(self, features: Features) -> np.ndarray:
        beyond = np.zeros(len(features.places), bool)
        for values, (lowest, _, _, highest) in zip(_static(features), self.static, strict=True):
            margin = BEYOND * (highest - lowest)
            beyond |= (values < lowest - margin) | (values > highest + margin)
        return beyond


def fit_scaling(features: Features, offset: float) -> Scaling:
    """From the features at the monitors that train."""
    daily = [_rescaled(each, offset)[np.ix_(each.column.step, each.column.pixel)] for each in _daily(features)]
    limits = (
        np.array([(each.min(), each.mean(), each.std() or 1, each.max()) for each in arrays]).reshape(-1, 4)
        for arrays in (_static(features), daily)
    )
    return Scaling(*limits, offset)


def _static(features: Features) -> list[np.ndarray]:
    return [each.column.values[0, each.column.pixel] for each in features.features if each.static]


def _daily(features: Features) -> list[Feature]:
    return [
        each
        for each in features.features
        if not each.static and each.name not in CALENDAR and (C["daily"] == "all" or each.role == "transport_model")
    ]


def _rescaled(feature: Feature, offset: float) -> np.ndarray:
    """A transport model is put on the scale of the target."""
    values = feature.column.values
    return np.log(np.exp(values) + offset) if feature.role == "transport_model" else values


def _standardise(values: np.ndarray, limits: np.ndarray) -> np.ndarray:
    lowest, centre, spread, highest = limits.tolist()
    standard = (np.clip(values, lowest, highest) - centre) / spread
    standard[np.isnan(standard)] = 0
    return standard

"""A random forest for regression, fastest on predictors that vary smoothly over a grid."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pm25grid.forest.estimator import ForestRegressor

__all__ = ["ForestRegressor"]


def __getattr__(name: str) -> Any:
    # The estimator needs scikit-learn, which the workflow's jobs should not have to load.
    if name == "ForestRegressor":
        from pm25grid.forest.estimator import ForestRegressor

        return ForestRegressor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

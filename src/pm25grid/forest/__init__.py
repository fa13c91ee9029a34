"""A random forest for regression, fast on predictors that vary smoothly over a grid."""

"""From source pixels and shapes to the predictors of any cells and days."""

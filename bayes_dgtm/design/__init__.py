"""A model as arrays: its rows, predictors, splits and parameters."""

"""Bayesian double generalized threshold models for time series."""

"""Residuals, predictive checks and model comparison."""

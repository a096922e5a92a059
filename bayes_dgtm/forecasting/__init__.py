"""Forecasts, simulation and dynamics."""

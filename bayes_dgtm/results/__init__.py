"""Fits and their summaries."""

"""Tests and model selection that rest on maximum likelihood."""

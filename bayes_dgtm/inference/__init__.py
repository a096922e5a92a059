"""Estimation on a design: the scan over splits, maximum likelihood and the Markov chains."""

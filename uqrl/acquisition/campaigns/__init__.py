"""Bayesian optimisation: choosing the next experiments."""

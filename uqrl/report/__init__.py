"""Plots, from plain arrays."""

"""Plots and the HTML page, from plain arrays."""

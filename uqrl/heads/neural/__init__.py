"""Heads that are trained by gradient, on one loop."""

"""Batched environments, their Gymnasium faces, and the exact solver."""

"""A page on runs and studies."""

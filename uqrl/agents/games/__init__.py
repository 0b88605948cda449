"""Self-play, and judging what it learns."""

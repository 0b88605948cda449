"""Models that turn inputs into beliefs, for many independent learners at once."""

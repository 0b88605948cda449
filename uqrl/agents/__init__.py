"""Learners, and the driver that trains many seeds of one at once."""

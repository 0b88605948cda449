"""Telling rows that are unlike the data."""

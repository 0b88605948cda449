"""Campaigns that are run from files."""

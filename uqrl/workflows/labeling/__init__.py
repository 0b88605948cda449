"""Labeling projects: a pool, its labels, and the files that go to and from people."""

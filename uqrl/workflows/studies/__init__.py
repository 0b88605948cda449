"""Studies: a grid of runs, from one file to a table and a page."""

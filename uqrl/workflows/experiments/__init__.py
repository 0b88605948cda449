"""Built-in studies of supervised heads, which are no grids of runs."""

"""Scripts that measure uqrl beside its peers. Run each with `python -m benchmarks.NAME`."""

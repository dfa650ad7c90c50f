"""Measurements. Run one with `python -m benchmarks.NAME` from the checkout; docs/benchmarks.md has the results."""

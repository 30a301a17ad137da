"""Measures binloupe beside its peers. Run `python -m benchmarks`."""

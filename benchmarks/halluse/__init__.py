"""Measure HalluSE. See `python -m benchmarks.halluse --help`."""

"""Stations: sums and differences of runs, kept and published as runs are."""

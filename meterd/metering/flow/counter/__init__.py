"""Follows one of a flowmeter's own volume counters. `machine` has the states."""

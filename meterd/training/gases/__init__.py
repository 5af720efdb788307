"""Simulated gases and their readings."""

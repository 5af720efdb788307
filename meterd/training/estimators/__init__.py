"""Regression methods and tuners that know nothing of gas."""

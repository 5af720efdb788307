"""Putting closed periods right, by adjustments that stand beside them."""

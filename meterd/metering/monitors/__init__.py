"""Checks that watch a run and change none of its totals."""

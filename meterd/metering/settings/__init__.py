"""The settings of a run: how it is metered and what is watched."""

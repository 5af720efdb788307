"""Alarm conditions, and the states that they lead to."""

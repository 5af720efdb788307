"""`meterd calc`: gas quality and energy for a table of readings."""

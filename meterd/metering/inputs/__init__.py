"""From what the devices gave to the readings that a run uses."""

"""From a run's readings and analyses to the gas that it is metered with."""

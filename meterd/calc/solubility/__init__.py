"""`meterd solubility`: the gas that brine holds."""

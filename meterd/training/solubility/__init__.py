"""The published LSSVM and ANFIS methods for gas in brine."""

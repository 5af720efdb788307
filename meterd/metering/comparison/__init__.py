"""Check meters: two runs in series confirm or doubt each other."""

"""`meterd hydrate`: where hydrate forms, and what would prevent it."""

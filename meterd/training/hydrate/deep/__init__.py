"""The published deep network for hydrate pressure."""

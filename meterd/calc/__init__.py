"""Answers that need no site: `meterd calc`, `hydrate` and `solubility`."""

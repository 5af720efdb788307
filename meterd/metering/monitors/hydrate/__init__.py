"""The hydrate margin at a run's meter and watch points, and what would restore it."""

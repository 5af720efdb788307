"""Training for the hydrate curve: the shipped surrogate, and two published methods."""

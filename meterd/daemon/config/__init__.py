"""The configuration file, and the plan that is made from it."""

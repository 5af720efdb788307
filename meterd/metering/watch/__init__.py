"""Temperature, pressure, density and sound speed watch each other through time."""

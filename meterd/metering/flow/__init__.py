"""Line volume, from a flowmeter's rate, its counters and the clock."""

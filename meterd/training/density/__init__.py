"""Training for a density meter and an ultrasonic meter's sound speed."""

"""Which candidates to fit, and how to blend and calibrate them."""

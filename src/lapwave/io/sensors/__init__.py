"""Tables of sensors' readings, and of how the sensors are related."""

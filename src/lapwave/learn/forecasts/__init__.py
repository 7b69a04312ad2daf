"""Forecast the readings of a network of sensors. A case is one sensor at one origin: the last time that it may see."""

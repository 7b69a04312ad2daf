"""Filling and denoising the readings of a network of sensors."""

"""Filling and denoising the readings of a network of sensors.

A constant that names no paper or derivation is a tuning choice. `benchmarks/accuracy/signals.py` measures its effect.
"""

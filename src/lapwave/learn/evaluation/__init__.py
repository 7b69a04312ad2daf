"""Scores beside baselines, the verdict, and what else is said of a result."""

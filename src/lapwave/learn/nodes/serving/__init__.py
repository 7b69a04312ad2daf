"""Predictions for chosen nodes, which are their rows of the predictions for all."""

"""Predicting something of each node: the estimators, and the search behind them."""

"""Fit models on folds, and score them."""

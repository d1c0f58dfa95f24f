"""Detect leakage by experiment: rerun a program on perturbed data, and compare its predictions."""

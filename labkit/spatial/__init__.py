"""Coordinate systems, distances and regions."""

"""The marking app behind `labkit mark`."""

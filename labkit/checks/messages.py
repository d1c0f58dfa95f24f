"""Formatting helpers for the messages of custom judges."""

from labkit._utils.messages import format_distance, format_list, format_suggestion, pluralize
from labkit.study.rows import describe_rows

__all__ = ["describe_rows", "format_distance", "format_list", "format_suggestion", "pluralize"]

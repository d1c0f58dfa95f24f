"""A table and the roles of its columns."""

from labkit.spatial.distances import Rows
from labkit.study.core import Study, require_study
from labkit.study.screening import Finding
from labkit.study.variables import Task

__all__ = ["Finding", "Rows", "Study", "Task", "require_study"]

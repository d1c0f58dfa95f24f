"""Spatial audits and row operations for custom judges."""

from labkit.designs.buffers import BufferSearch as BufferSearch
from labkit.designs.folds import partition_rows as partition_rows
from labkit.evidence.audits import Finding as Finding
from labkit.evidence.spatial_audits import find_buffer_violations as find_buffer_violations
from labkit.evidence.spatial_audits import find_split_blocks as find_split_blocks
from labkit.evidence.spatial_audits import find_stripes as find_stripes
from labkit.spatial.distances import get_nearest_distances as get_nearest_distances
from labkit.study.rows import intersect_rows as intersect_rows

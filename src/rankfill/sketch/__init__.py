"""Sparse sketches of a complete table, on which sparse PCA loses a bounded amount of variance."""

from rankfill.sketch._hybrid import hybrid_sample_size, hybrid_sketch
from rankfill.sketch._sketch import Sketch
from rankfill.sketch._threshold import threshold_sketch

__all__ = ["Sketch", "hybrid_sample_size", "hybrid_sketch", "threshold_sketch"]

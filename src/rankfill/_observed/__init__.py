"""A table with holes, held as a sequence of row blocks. Every kind of input becomes this, once."""

from rankfill._observed.blocks import Block, DenseBlock, SparseBlock, stack
from rankfill._observed.columns import ColumnSummary, summarize
from rankfill._observed.hashing import uniform_hash
from rankfill._observed.inputs import observe
from rankfill._observed.table import InMemory, Observed

__all__ = [
    "Block",
    "ColumnSummary",
    "DenseBlock",
    "InMemory",
    "Observed",
    "SparseBlock",
    "observe",
    "stack",
    "summarize",
    "uniform_hash",
]

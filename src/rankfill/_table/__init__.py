"""A table with holes, held as a sequence of row blocks. Every kind of input becomes this, once."""

from rankfill._table.blocks import Block, DenseBlock, SparseBlock, stack
from rankfill._table.columns import ColumnSummary, summarize
from rankfill._table.hashing import uniform_hash
from rankfill._table.inputs import observe
from rankfill._table.table import InMemory, Observed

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

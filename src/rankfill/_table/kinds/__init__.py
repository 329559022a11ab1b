"""The kinds of column, and how a table of them becomes working columns and comes back."""

from rankfill._table.kinds.category import Category
from rankfill._table.kinds.coding import Coding
from rankfill._table.kinds.levels import Levels
from rankfill._table.kinds.support import Support
from rankfill._table.kinds.transforms import Transforms

__all__ = ["Category", "Coding", "Levels", "Support", "Transforms"]

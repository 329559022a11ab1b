"""The kinds of column, and how a table of them becomes working columns and comes back."""

from rankfill._kinds.category import Category
from rankfill._kinds.coding import Coding
from rankfill._kinds.levels import Levels
from rankfill._kinds.scales import Scales
from rankfill._kinds.support import Support

__all__ = ["Category", "Coding", "Levels", "Scales", "Support"]

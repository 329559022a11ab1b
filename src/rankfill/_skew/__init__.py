"""Working scales for skewed columns. A column's own cells propose one, and held-out cells judge."""

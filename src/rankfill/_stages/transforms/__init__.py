"""The working scales of skewed columns, and the exact relations that rule them out."""

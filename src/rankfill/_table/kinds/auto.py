"""Moved to `kind`."""

from rankfill._table.kinds.kind import show_a_sign as show_a_sign

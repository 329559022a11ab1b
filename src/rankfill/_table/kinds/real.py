"""Any number, modelled as it is."""

from rankfill._table.kinds.kind import Kind

REAL = Kind("real")

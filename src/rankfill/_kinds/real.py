"""Any number, modelled as it is."""

from rankfill._kinds.kind import Kind

REAL = Kind("real")

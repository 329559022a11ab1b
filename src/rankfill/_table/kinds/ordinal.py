"""Steps on a scale, such as stages or ratings. They are modelled as the numbers that they are."""

from rankfill._table.kinds.kind import Kind

ORDINAL = Kind("ordinal", has_levels=True, is_rounded=True)

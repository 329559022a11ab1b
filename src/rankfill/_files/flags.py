"""Eurostat's flags, as the p of "152 p", which say that a value is provisional or estimated."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from rankfill._files.grid import Grid
from rankfill._files.names import counted, listed
from rankfill._table.parser import EDGE

_VALUE = r"-?\d+(?:[.,]\d+)?"
# Letters give an observation's status, and a capital after @ its confidentiality.
_FLAG = r"[bcdefimnprsuz]{1,4}(?: ?@[A-Z])?|@[A-Z]"
_FLAGGED = re.compile(rf"(?<={EDGE}) *({_VALUE}|:) +({_FLAG}) *(?={EDGE})")
_BARE = re.compile(rf"{EDGE} *{_VALUE} *{EDGE}")
_COLON = re.compile(rf"{EDGE} *:(?: +[\w@]*)? *{EDGE}")
_CORNER = re.compile(r".*\\(?:time|time_period|geo)", re.I)


def take_off_flags(grid: Grid, columns: Iterable[int]) -> None:
    r"""Leave only the numbers in these columns, if the file is plainly Eurostat's.

    Elsewhere "152 m" is a length. The signs are a corner such as geo\time, or ":" for a hole.
    """
    has_corner = any(_CORNER.fullmatch(name) for name in grid.names[:20])
    if not (has_corner or any(":" in c.packed and _COLON.search(c.packed) for c in grid.columns)):
        return
    flags: Counter[str] = Counter()
    for j in columns:
        packed = grid.columns[j].packed
        if has_corner or _BARE.search(packed) or _COLON.search(packed):
            flags.update(flag for _, flag in _FLAGGED.findall(packed))
            grid.columns[j] = replace(
                grid.columns[j], packed=_FLAGGED.sub(r"\1", packed), original=None
            )
    if flags:
        grid.notes.append(
            f"Flags such as the p of '152 p' are left off in {counted(flags.total(), 'cell')}, "
            f"which are read and written as plain numbers. The flags are {listed(sorted(flags))}."
        )

"""`rankfill inspect`."""

import sys
import textwrap

import numpy as np

from rankfill._cli.console import Summary, working
from rankfill._holes import missing_shares
from rankfill._io.names import counted, listed, quoted
from rankfill._io.options import ReadOptions
from rankfill._io.reader import read_table
from rankfill._report.survey import Survey, percent, survey, suspicions

_MAP_ROWS, _MAP_COLUMNS = 12, 64
_WIDTH = 88


def run(source: str, reading: ReadOptions) -> Summary:
    """Describe a file without fitting anything."""
    with working():
        table = read_table(source, reading)
        found = survey(table)
    notes, cautions = table.notes + suspicions(table), found.cautions()
    counts = found.column_counts
    summary = Summary()
    summary.add("File", table.source, file=table.source)
    _add_sentences(summary, "Read as", [", ".join(table.decisions)])
    summary.add(
        "Size",
        f"{counted(table.n_rows, 'row')}, {counted(len(table.numeric), 'numeric column')}: "
        f"{listed(table.numeric, 3)}",
        rows=table.n_rows,
        columns=len(table.numeric),
    )
    if table.ids:
        summary.add("Ids", ", ".join(quoted(n) if n else "the unnamed column" for n in table.ids))
    _add_sentences(summary, "Notes", notes)
    _add_sentences(summary, "Holes", found.where())
    if found.share_missing:
        emptiest = [j for j in np.argsort(counts, kind="stable")[:5] if counts[j] < table.n_rows]
        shares = (
            f"{quoted(table.numeric[j])} {percent(1 - counts[j] / table.n_rows)}" for j in emptiest
        )
        _add_sentences(summary, "Emptiest", [", ".join(shares)])
        for number, line in enumerate(_map(found)):
            summary.add("" if number else "Map", line)
    _add_sentences(summary, "Too thin", cautions or ["No row, column or group."])
    summary.fields |= {
        "read_as": table.decisions,
        "notes": notes,
        "numeric_columns": table.numeric,
        "other_columns": list(table.carried),
        "share_missing": found.share_missing,
        "holes_by_column": dict(zip(table.numeric, table.n_rows - counts, strict=True)),
        "unevenness": found.unevenness(),
        "empty_columns": found.names(np.flatnonzero(counts == 0)),
        "thin_columns": found.names(found.thin_columns),
        "empty_rows": np.flatnonzero(found.row_counts == 0) + 1,
        "thin_rows": found.thin_rows + 1,
        "separate_groups": groups if len(groups := found.groups()) > 1 else [],
        "weakly_linked_groups": found.weak_groups(),
        "cautions": cautions,
    }
    return summary


def _add_sentences(summary: Summary, label: str, sentences: list[str]) -> None:
    for sentence in sentences:
        for line in textwrap.wrap(sentence, _WIDTH, subsequent_indent="  ", break_on_hyphens=False):
            summary.add(label, line)
            label = ""


def _map(found: Survey) -> list[str]:
    """The table in miniature, darker where more is missing."""
    shades = "·░▒▓█" if "utf" in (sys.stdout.encoding or "").lower() else ".:+*#"
    shares = missing_shares(found.pattern, _MAP_ROWS, _MAP_COLUMNS)
    levels = np.digitize(shares, [1e-12, 1 / 3, 2 / 3, 1 - 1e-12])
    width = max(min(_MAP_COLUMNS // shares.shape[1], 3), 1)
    legend = zip(shades, ("no holes", "up to 1/3", "up to 2/3", "more", "only holes"), strict=True)
    return [
        *("".join(shades[level] * width for level in row) for row in levels),
        "   ".join(f"{shade} {meaning}" for shade, meaning in legend),
    ]

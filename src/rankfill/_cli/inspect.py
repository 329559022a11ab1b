"""`rankfill inspect`."""

import sys
import textwrap
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from rankfill._cli.console import Summary, working
from rankfill._cli.kinds import kinds_of
from rankfill._files.names import counted, listed, quoted
from rankfill._files.options import ReadOptions
from rankfill._files.reader import read_table
from rankfill._files.table import Table
from rankfill._report.cells import limit_facts
from rankfill._report.kinds import kind_text
from rankfill._report.survey import Survey, percent, survey, suspicions
from rankfill._table import observe
from rankfill._table.kinds.asked import asked_kinds
from rankfill._table.kinds.describe import describe
from rankfill._table.patterns import missing_shares

_MAP_ROWS, _MAP_COLUMNS = 12, 64
_WIDTH, _MOST_NAMED = 88, 60


def run(source: str, reading: ReadOptions) -> Summary:
    """Describe a file without fitting anything."""
    with working():
        table = read_table(source, reading)
        found = survey(table)
    notes, cautions = table.notes + suspicions(table), found.cautions()
    counts, what = found.column_counts, "modelled" if table.labels else "numeric"
    summary = Summary()
    summary.add("File", table.source, file=table.source)
    _add_sentences(summary, "Read as", [", ".join(table.decisions)])
    summary.add(
        "Size",
        f"{counted(table.n_rows, 'row')}, {counted(len(table.numeric), f'{what} column')}: "
        f"{listed(table.numeric, 3)}",
        rows=table.n_rows,
        columns=len(table.numeric),
    )
    if table.ids:
        summary.add("Ids", ", ".join(quoted(n) if n else "the unnamed column" for n in table.ids))
    kinds = _kinds(table)
    _add_sentences(summary, "Kinds", _kind_sentences(kinds, table.possible_categories))
    _add_sentences(summary, "Notes", notes)
    _add_sentences(summary, "Holes", found.where())
    hints = found.low_values_go_missing()
    _add_sentences(summary, "", hints)
    for fact in limit_facts(table):
        summary.add(fact.label, fact.text, **fact.fields)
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
        "numeric_columns": [name for name in table.numeric if name not in table.labels],
        "kinds": kinds,
        "possible_categories": table.possible_categories,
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
        "suggests_low_holes": bool(hints),
        "cautions": cautions,
    }
    return summary


def _kinds(table: Table) -> dict[str, Any]:
    """What a default fit would take each column for."""
    if not table.n_rows or not table.values.size:
        return {}
    labels = {j: table.labels[name] for j, name in enumerate(table.numeric) if name in table.labels}
    cells = replace(observe(table.values), names=table.numeric, labels=labels)
    if table.limited:
        cells = cells.apply(table.column_limits().applied)
    asked = asked_kinds(kinds_of(table), None if table.long else table.numeric, cells.n_columns)
    kinds = describe(cells, asked, guess=True).coding.as_asked()
    return dict(zip(table.numeric, kinds, strict=True))


def _kind_sentences(kinds: dict[str, Any], possible: list[str]) -> list[str]:
    names = defaultdict(list)
    for name, kind in kinds.items():
        names[kind_text(kind)].append(name)
    sentences = [f"{kind}: {listed(own, _MOST_NAMED)}" for kind, own in names.items()]
    return sentences + [f"category, with --categories: {listed(possible, _MOST_NAMED)}"] * bool(
        possible
    )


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

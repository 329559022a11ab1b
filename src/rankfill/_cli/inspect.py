"""`rankfill inspect`."""

import sys
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rankfill._cli.commands import Inspect
from rankfill._cli.console import working
from rankfill._cli.kinds import kinds_of
from rankfill._files.names import counted, listed, quoted
from rankfill._files.reader import read_table
from rankfill._files.table import Table
from rankfill._report.skips import skip_notes
from rankfill._report.survey import Survey, absent_facts, limit_facts
from rankfill._report.suspicions import suspicions
from rankfill._report.wording import Fact, percent
from rankfill._table import observe
from rankfill._table.kinds.asked import asked_kinds
from rankfill._table.kinds.describe import describe
from rankfill._table.patterns import missing_shares

# With these sizes, the description fits on one screen of 100 characters a line.
_MAP_ROWS, _MAP_COLUMNS, _WIDTH, _MOST_NAMED = 12, 64, 88, 60


def run(request: Inspect) -> Iterator[Fact]:
    """Describe a file without fitting anything."""
    with working():
        survey = Survey(table := read_table(request.table, request.reading))
    yield Fact("File", table.source, {"file": table.source})
    yield _wrapped("Read as", [", ".join(table.decisions)], read_as=table.decisions)
    columns = counted(len(table.numeric), f"{'modelled' if table.labels else 'numeric'} column")
    fields = {
        "rows": table.n_rows,
        "columns": len(table.numeric),
        "numeric_columns": [name for name in table.numeric if name not in table.labels],
        "other_columns": list(table.carried),
    }
    size = f"{counted(table.n_rows, 'row')}, {columns}: {listed(table.numeric, 3)}"
    yield Fact("Size", size, fields)
    yield Fact("Ids", ", ".join(quoted(n) if n else "the unnamed column" for n in table.ids))
    yield _kind_fact(_kinds(table), table.possible_categories)
    notes = [*table.notes, *suspicions(table), *skip_notes(table)]
    yield _wrapped("Notes", notes, notes=notes)
    yield from _hole_facts(survey)


def _hole_facts(survey: Survey) -> Iterator[Fact]:
    table, hints, cautions = survey.table, survey.low_values_go_missing(), list(survey.cautions())
    holes = dict(zip(table.numeric, table.n_rows - survey.column_counts, strict=True))
    yield _wrapped(
        "Missing",
        survey.where() + hints,
        share_missing=survey.share_missing,
        holes_by_column=holes,
        unevenness=survey.unevenness(),
        suggests_low_holes=bool(hints),
    )
    yield from absent_facts(table)
    yield from limit_facts(table)
    if survey.share_missing:
        emptiest = sorted(filter(holes.get, holes), key=lambda name: -holes[name])[:5]
        shares = (f"{quoted(name)} {percent(holes[name] / table.n_rows)}" for name in emptiest)
        yield _wrapped("Emptiest", [", ".join(shares)])
        yield Fact("Map", "\n".join(_map(survey)))
    yield _wrapped(
        "Too thin",
        cautions or ["No row, column or group."],
        empty_columns=survey.empty_columns,
        thin_columns=survey.names(survey.thin_columns),
        empty_rows=np.flatnonzero(survey.row_counts == 0) + 1,
        thin_rows=survey.thin_rows + 1,
        separate_groups=groups if len(groups := survey.groups()) > 1 else [],
        weakly_linked_groups=survey.weak_groups(),
        cautions=cautions,
    )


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


def _kind_fact(kinds: dict[str, Any], possible: list[str]) -> Fact:
    """The columns of each kind, which is written as --kind takes it."""
    names = defaultdict(list)
    for name, kind in kinds.items():
        names[kind if isinstance(kind, str) else f"{kind[0]:g}..{kind[1]:g}"].append(name)
    names["category, with --categories"] = possible
    lines = [
        f"{kind}: {listed(columns, _MOST_NAMED)}" for kind, columns in names.items() if columns
    ]
    return _wrapped("Kinds", lines, kinds=kinds, possible_categories=possible)


def _wrapped(label: str, sentences: list[str], **fields: Any) -> Fact:
    wrapper = textwrap.TextWrapper(_WIDTH, subsequent_indent="  ", break_on_hyphens=False)
    # Options that are to be pasted stay on one line.
    parts = (sentence.partition(" give --na ") for sentence in sentences)
    lines = (wrapper.fill(words) + (give and f"\n {give}{rest}") for words, give, rest in parts)
    return Fact(label, "\n".join(lines), fields)


def _map(survey: Survey) -> list[str]:
    """The table in miniature, darker where more is missing."""
    shades = "·░▒▓█" if "utf" in (sys.stdout.encoding or "").lower() else ".:+*#"
    shares = missing_shares(survey.pattern, _MAP_ROWS, _MAP_COLUMNS)
    levels = np.digitize(shares, [1e-12, 1 / 3, 2 / 3, 1 - 1e-12])
    width = max(min(_MAP_COLUMNS // shares.shape[1], 3), 1)
    legend = zip(
        shades,
        ("no missing values", "up to 1/3", "up to 2/3", "more", "only missing values"),
        strict=True,
    )
    return [
        *("".join(shades[level] * width for level in row) for row in levels),
        "   ".join(f"{shade} {meaning}" for shade, meaning in legend),
    ]

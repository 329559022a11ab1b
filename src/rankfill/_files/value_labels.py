"""Which coded columns of an SPSS or Stata file are categories, and which are numbers."""

import shlex
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from rankfill._files.grid import Column, Grid, cell_text
from rankfill._files.names import listed, quoted
from rankfill._files.roles import Roles
from rankfill._files.stored import Stored
from rankfill._table.kinds.category import are_ids

# A scale has labels at its ends and its middle at most, but a codebook may lack a stray code.
_MOST_UNLABELLED = 0.2


def apply_value_labels(grid: Grid, roles: Roles) -> None:
    """Put labels in the place of codes, and have those columns modelled as categories."""
    categories, numbers = [], {}
    for j, column in enumerate(grid.columns):
        stored = column.original
        if not (isinstance(stored, Stored) and stored.variable and stored.variable.value_labels):
            continue
        if _is_wanted_as_codes(j, roles):
            continue
        cells, labels = stored.tolist(), stored.variable.distinct_labels
        counts = Counter(cell for cell in cells if cell is not None)
        # The label 3 on the code 3 says nothing.
        used = {c: labels[c] for c in sorted(counts) if labels.get(c, cell_text(c)) != cell_text(c)}
        is_labelled = len(counts) - len(used) < _MOST_UNLABELLED * len(counts)
        if is_labelled or j in roles.texts or roles.is_category(j):
            texts = [None if cell is None else used.get(cell, cell_text(cell)) for cell in cells]
            grid.columns[j] = replace(Column.of_cells(texts), original=stored.with_labels(texts))
            roles.texts.add(j)
            is_category = len(counts) > 1 and not are_ids(np.array([*counts.values()], float))
            if is_category and j in roles.modelled:
                roles.needed.add(j)
                categories.append(grid.names[j])
        elif used and j in roles.modelled and column.typed is not None:
            numbers[grid.names[j]] = used, sorted(counts)
    if categories and roles.is_for_a_fit:
        grid.notes.append(
            f"Categories, by their value labels: {listed(categories, 20)}. --kind COLUMN=ordinal "
            "or --numeric COLUMN models the codes instead."
        )
    grid.notes += _partly_labelled_notes(numbers)


def _is_wanted_as_codes(j: int, roles: Roles) -> bool:
    """Whether an option, or the model, takes the column for numbers."""
    has_kind = j in roles.kinds and roles.kinds[j].kind not in ("auto", "category")
    is_numeric = j in roles.needed and j not in roles.numbers_or_labels
    return j not in roles.texts and (has_kind or is_numeric or j in roles.times)


def _partly_labelled_notes(columns: dict[str, tuple[dict[Any, str], list[Any]]]) -> list[str]:
    """`columns` have the labels that are in use, and their sorted distinct values."""
    if not columns:
        return []
    notes = [f"Only some values have labels, so read as numbers: {listed(columns, 20)}."]
    codes = [
        (name, cell_text(code), labels[code])
        for name, (labels, values) in columns.items()
        for code in _off_the_scale(labels, values)
    ]
    if codes:
        named = ", ".join(
            f"{code} ({quoted(text)}) in {quoted(name)}" for name, code, text in codes
        )
        options = " ".join(f"--na {shlex.quote(f'{name}={code}')}" for name, code, _ in codes)
        notes.append(
            f"The file does not declare these codes missing, so they count as numbers: {named}. "
            f"For those that mean a missing value, give {options}."
        )
    return notes


def _off_the_scale(labels: dict[Any, str], values: list[Any]) -> list[Any]:
    """The labelled values beyond the others, but for the two ends of a rating scale."""
    plain = [value for value in values if value not in labels]
    ends = {plain[0] - 1, plain[-1] + 1}
    beyond = [code for code in labels if not plain[0] < code < plain[-1]]
    return [code for code in beyond if code not in ends] if ends <= set(labels) else beyond

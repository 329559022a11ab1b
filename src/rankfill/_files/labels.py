"""Text columns: which are modelled as categories or as dates, and why the others are left out."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from rankfill._base.types import Floats
from rankfill._files.columns import ColumnReader
from rankfill._files.names import listed, quoted
from rankfill._files.numbers import has_unit
from rankfill._files.roles import Roles
from rankfill._files.table import Cells
from rankfill._table.calendars.columns import text_format
from rankfill._table.identifiers import are_identifiers
from rankfill._table.kinds.category import are_ids
from rankfill._table.labels import date_among
from rankfill._table.parser import HOLES, Holes

# Among labels, the letter case matters: Na is sodium. And None is an answer, as under "fence".
_NO_LABEL = {*HOLES, "nan", "n/a", "NULL"} - {"None"}
_MINUS = {"-", "–", "—"}


@dataclass(frozen=True)
class LabelColumn:
    """A text column, with each cell as its position among the sorted labels."""

    codes: Floats
    labels: list[str]
    holes: list[str]
    """The words in it that were taken for holes."""

    @classmethod
    def of(cls, cells: Cells, holes: Holes) -> Self:
        """Read a column as typed."""
        places, words = pd.factorize(cells, sort=True)
        # Beside a plus, a minus is a result.
        usual = _NO_LABEL - _MINUS if "+" in words else _NO_LABEL
        is_hole = np.array(
            [word in usual or word.casefold() in holes.given for word in words], bool
        )
        codes = np.where(is_hole, np.nan, np.cumsum(~is_hole) - 1)[places]
        return cls(codes, words[~is_hole].tolist(), [word for word in words[is_hole] if word])

    def is_category(self, takes_identifiers: bool) -> bool:
        """Tell whether it has several labels, and is neither ids, dates nor free text."""
        counts = np.bincount(self.codes[~np.isnan(self.codes)].astype(np.intp)).astype(np.float64)
        repeats = counts.size > 1 and counts.max() > 1 and not are_ids(counts)
        return bool(
            repeats or (takes_identifiers and are_identifiers([counts])[0])
        ) and not date_among(self.labels)


def is_flexible(cells: list[Cells], roles: Roles) -> bool:
    """Whether the table is for the regressor or the classifier."""
    are_classes = (cells[j].dtype == object or roles.is_category(j) for j in roles.targets)
    return roles.is_flexible or any(are_classes)


def date_columns(reader: ColumnReader, cells: list[Cells], roles: Roles) -> list[int]:
    """The text columns that are modelled as dates. The grid gets a note on any that cannot be."""
    grid, dates, is_taken = reader.grid, [], is_flexible(cells, roles)
    for j in (j for j in roles.modelled if cells[j].dtype == object and j not in roles.targets):
        kind, name = roles.kinds[j].kind if j in roles.kinds else "auto", quoted(grid.names[j])
        if not (kind == "date" or (roles.targets and kind == "auto" and j not in roles.texts)):
            continue
        holes = reader.holes(j)
        texts = [text for text in pd.unique(cells[j]) if text not in holes]
        try:
            written = text_format(texts, name, is_named=kind == "date")
        except ValueError as error:
            if kind == "date":
                raise
            grid.notes += [f"{error} Until then, {name} is not used."] * is_taken
            continue
        if written and (is_taken or kind == "date"):
            dates.append(j)
            grid.decisions += [f"{name} as {written.form}"] * bool(written.form)
        elif written:
            grid.notes.append(f"--flexible would use the dates in {name} as a predictor.")
    return dates


def categories(
    reader: ColumnReader, cells: list[Cells], roles: Roles, takes_all: bool, dates: list[int]
) -> tuple[dict[int, LabelColumn], list[str]]:
    """The text columns that are modelled, and the names of the others that could be.

    The grid gets notes on those that are left out, and on the holes among labels.
    """
    names, notes = reader.grid.names, reader.grid.notes
    labelled, possible, words, units, codes = {}, [], [], {}, {}
    for j in (j for j in roles.modelled if cells[j].dtype == object):
        column, typed = LabelColumn.of(cells[j], reader.holes(j)), roles.kinds.get(j)
        if typed and typed.is_named and typed.kind not in ("auto", "category", "date"):
            raise ValueError(
                f"{quoted(names[j])} holds text, such as {listed(column.labels, 3)}, so its --kind "
                "can only be category or date. For another kind, write the column as numbers."
            )
        with_unit = _example_with_unit(cells[j][:20])
        could_be = column.is_category(is_flexible(cells, roles)) and not with_unit
        if j in roles.needed or j in dates or (could_be and (takes_all or roles.is_category(j))):
            labelled[j] = column
            continue
        possible += [names[j]] * could_be
        if with_unit:
            units[names[j]] = with_unit
        elif code := reader.grid.columns[j].first_code():
            codes[names[j]] = code
        else:
            words.append(names[j])
    if words:
        what = "Ids, dates, free text or one label throughout" if takes_all else "Text"
        notes.append(f"{what}, so left out of the model: {listed(words, 20)}.")
    if units:
        notes.append(
            f"Cells like {quoted(next(iter(units.values())))}, so left out of the model: "
            f"{listed(units, 20)}. To use them, keep only the number in each cell."
        )
    if codes:
        notes.append(
            f"Codes like {quoted(next(iter(codes.values())))}, so kept as text and left out of the "
            f"model: {listed(codes, 20)}. --numeric COLUMN reads a column as numbers."
        )
    if holes := sorted({word for column in labelled.values() for word in column.holes}):
        notes.append(f"Among labels, these are missing values: {listed(holes)}.")
    if with_none := [names[j] for j, column in labelled.items() if "None" in column.labels]:
        cure = reader.as_holes("None", with_none)
        notes.append(
            f"'None' is a label in {listed(with_none)}. If it is a missing value, give {cure}."
        )
    return labelled, possible


def _example_with_unit(cells: Cells) -> str | None:
    examples = list(filter(has_unit, cells))
    return examples[0] if 2 * len(examples) > len(cells) else None

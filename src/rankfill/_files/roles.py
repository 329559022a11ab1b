"""The part that the options and a model give to each column of a file."""

from collections.abc import Sequence

from rankfill._files.column_options import typed_kinds
from rankfill._files.grid import Grid
from rankfill._files.names import NameIndex, listed, quoted
from rankfill._files.options import ReadOptions

# GEO reserves this name for the probes' ids, which are numbers on many platforms.
_GEO_PROBES = "ID_REF"


class Roles:
    """Columns by their positions. The arguments are those of `read_table`."""

    def __init__(
        self,
        grid: Grid,
        options: ReadOptions,
        targets: Sequence[str] = (),
        features: Sequence[str] | None = None,
        texts: Sequence[str] = (),
        variables: Sequence[str] = (),
        flexible: bool = False,
    ) -> None:
        index, every = NameIndex(grid.names), range(len(grid.names))
        self.is_for_a_fit, self.is_flexible = features is None, flexible
        kinds = typed_kinds(options.kind, grid.names) if self.is_for_a_fit else {}
        self.kinds = {j: kinds[name] for j, name in enumerate(grid.names) if name in kinds}
        self.targets = set(index.find_all(targets, "--target"))
        self.texts = set(map(index.get, texts))
        numeric = set(index.find_all(options.numeric, "--numeric"))
        always = {grid.names.index(name) for name in variables}
        named = self.targets | always | {j for j, typed in self.kinds.items() if typed.is_named}
        self.numbers_or_labels = named - numeric
        of_model = {j for j in map(index.get, features or ()) if j is not None}
        self.needed = needed = named | numeric | of_model

        ids = [j for j in index.find_all(options.id, "--id") if j not in always]
        settled = grid.sideways.settled if grid.sideways else frozenset()
        drop = [text for text in index.split(options.drop) if text not in settled]
        columns = [text for text in index.split(options.columns) if text not in settled]
        by_name = {j for j in map(index.get, drop) if j is not None} - always
        if options.label:
            by_name.add(index.find(options.label, "--label"))
        # A pattern gives way to a name.
        dropped = (by_name | index.left_out(drop, columns if self.is_for_a_fit else ())) - needed
        if clash := needed & {*ids, *by_name}:
            raise ValueError(
                f"The model needs {listed(grid.names[j] for j in sorted(clash))}. "
                "Take it off --id and --drop."
            )
        marked = [*grid.index, *([0] if grid.names[:1] == [_GEO_PROBES] else [])]
        self.ids = list(dict.fromkeys([*ids, *(j for j in marked if j not in needed)]))
        group = index.find(options.group, "--group") if options.group else None
        self.group = None if group in always else group
        self.times = _time_columns(grid, index, options.time)
        self.weights = index.find(options.weights, "--weights") if options.weights else None
        roles = [(self.group, "--group"), (self.weights, "--weights")]
        for j, option in (*roles, *((j, "--time") for j in self.times)):
            if j in needed:
                raise ValueError(
                    f"The model needs {quoted(grid.names[j])}. Give {option} another column."
                )
        # These stay as they were typed.
        self.keys = {*self.ids, self.group, *self.times}
        left_out = {*dropped, *self.keys, self.weights}
        self.not_left_out = [j for j in every if j not in left_out]
        self.modelled = self.not_left_out if self.is_for_a_fit else sorted(needed)

    def is_category(self, j: int) -> bool:
        """Whether --kind says so."""
        return j in self.kinds and self.kinds[j].kind == "category"


def _time_columns(grid: Grid, index: NameIndex, typed: str | None) -> list[int]:
    """The columns that --time names, if it does not stand for the rows as they are."""
    if typed is None or (typed == "rows" and index.get(typed) is None):
        return []
    if typed == "index" and index.get(typed) is None and grid.index:
        return grid.index[-1:]
    return index.find_all([typed], "--time")

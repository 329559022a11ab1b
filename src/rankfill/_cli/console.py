"""What the user sees: results on standard output; notes, progress and errors on standard error."""

import io
import json
import logging
import math
import re
import shlex
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

import typer

from rankfill._report.wording import Fact

# Away from a terminal, progress goes into a log, which this keeps short.
_SECONDS_BETWEEN_LINES = 3.0
# A file's text must not be able to move the cursor or retitle the terminal.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")
# The estimators name their parameters; here the user knows them as options.
_OPTION_NAMES = {
    "n_components=": "--components ",
    "n_nonzero=": "--nonzero ",
    "method=": "--method ",
    "noise=": "--noise ",
    "robust=True": "--robust",
    "robust=False": "--no-robust",
    'holes="low"': "--holes low",
    "holes=": "--holes ",
    "use LowRankRegressor, which": "with --flexible, which",
    "Use LowRankRegressor, which": "Fit with --flexible, which",
    "LowRankRegressor and LowRankClassifier take": "Only fit --flexible and a fit of classes take",
    "censored_below=": "--censored-below ",
    "censored_above=": "--censored-above ",
    "level=": "--level ",
    "tol=": "--tol ",
    "max_iter or tol": "--max-iter or --tol",
    "so groups is ignored": "so --group is ignored",
    "Pass groups to fit too": "Fit the model with --group too",
    "n_samples=": "rows=",
    "n_features=": "columns=",
}
_PARAMETER = re.compile(rf"\b(?:{'|'.join(_OPTION_NAMES)})")
# A formula or a comparison may have these words too, so only those that stand free are options.
_OF_REGRESS = re.compile(r"(?<!\S)(family|event|weights|group(?=s))s?=(?!=) ?")
# In these options, level= or noise= is a column's name.
_BY_COLUMN = re.compile(r"""(--(?:na|kind) (?:'[^']*'|"'"|[^\s'])+)""")
_LOG_TARGET = re.compile(r"""(of ['"](.*)['"] are negative.*)target_kind="log\"""")


def note(text: str) -> None:
    """Tell the user something that is not the result."""
    print(_CONTROL.sub(" ", text), file=sys.stderr)


def in_options(message: object) -> str:
    """An estimator's message, with the command line's names for its parameters."""
    text = _LOG_TARGET.sub(lambda m: f"{m[1]}--kind {shlex.quote(f'{m[2]}=log')}", str(message))
    pieces = _BY_COLUMN.split(text)
    pieces[::2] = (
        _PARAMETER.sub(lambda match: _OPTION_NAMES[match[0]], _OF_REGRESS.sub(r"--\1 ", piece))
        for piece in pieces[::2]
    )
    return "".join(pieces)


def print_summary(facts: list[Fact], *, as_json: bool, beside_table: bool) -> None:
    """Print to standard output, unless a table has gone there."""
    if as_json:
        fields = {key: value for fact in facts for key, value in fact.fields.items()}
        text = json.dumps(_jsonable(fields), indent=2)
    else:
        rows: list[tuple[str, str]] = []
        for fact in (fact for fact in facts if fact.text):
            lines = [*fact.text.split("\n"), *(f"  {item}" for item in fact.items)]
            rows += zip_longest([fact.label], lines, fillvalue="")
        width = max(len(label) for label, _ in rows) + 2
        text = "\n".join(f"{label:{width}}{line}".rstrip() for label, line in rows)
    print(_CONTROL.sub(" ", text), file=sys.stderr if beside_table else sys.stdout)


def _jsonable(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


class _Progress(logging.Handler):
    """Shows the library's records: in one changing line on a terminal, else now and then."""

    def __init__(self, show_live: Callable[[str], None] | None) -> None:
        super().__init__()
        self._show_live = show_live
        self._last_line = time.monotonic()
        self._has_explained_compiling = False

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if getattr(record, "compiling", False):
            if not self._has_explained_compiling:
                note(f"{text} ...")
            self._has_explained_compiling = True
            return
        if (end := getattr(record, "end", None)) is not None:
            text += _time_left(end - time.monotonic())
        if self._show_live:
            self._show_live(text)
        elif time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            note(f"... {text}")


def _time_left(seconds: float) -> str:
    """The estimate is rough, so it gets one digit."""
    if seconds < -_SECONDS_BETWEEN_LINES:
        return " (taking longer than estimated)"
    if seconds < _SECONDS_BETWEEN_LINES:
        return ""
    number, unit = (seconds, "s") if seconds < 95 else (seconds / 60, "min")
    return f" (roughly {float(f'{number:.1g}'):.0f} {unit} left in this fit)"


@contextmanager
def _live_line() -> Iterator[Callable[[str], None] | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    spinner = Spinner("dots", "Working")
    with Live(spinner, console=Console(stderr=True), transient=True, redirect_stdout=False):
        yield lambda text: spinner.update(text=Text(_CONTROL.sub(" ", text)))


@contextmanager
def working() -> Iterator[list[str]]:
    """Show progress and warnings during long work, and yield the list of warnings so far."""
    logger = logging.getLogger("rankfill")
    seen: list[str] = []

    def show(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
        # These are for programmers. Some libraries derive their own from UserWarning.
        if re.search("Deprecat|Future", " ".join(kind.__name__ for kind in category.__mro__)):
            return
        if (text := in_options(message)) not in seen:
            seen.append(text)
            note(f"Warning: {text}")

    with _live_line() as show_live, warnings.catch_warnings():
        warnings.showwarning = show
        warnings.simplefilter("always", UserWarning)
        # Columns are matched by name here, and a long file's matrix cannot carry the names.
        warnings.filterwarnings("ignore", "X does not have valid feature names|X has feature names")
        # The summary lists those cells by their lines.
        warnings.filterwarnings("ignore", r"[\d,]+ cell\(s\) are set aside")
        handler, level = _Progress(show_live), logger.level
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        try:
            yield seen
        finally:
            logger.removeHandler(handler)
            logger.setLevel(level)


@contextmanager
def explaining_failures() -> Iterator[None]:
    """Bad input ends in one message and exit status 2."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        yield
    except BrokenPipeError:
        raise
    except KeyboardInterrupt:
        note("Stopped. Earlier output is as it was.")
        raise typer.Exit(130) from None
    except (ValueError, OSError, MemoryError) as error:
        note(f"Error: {_explained(error)}")
        raise typer.Exit(2) from None


def _explained(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "Out of memory. Use fewer rows, --long, or a folder of Parquet files and --workers."
    if isinstance(error, OSError) and error.strerror and error.filename:
        return f"{error.filename2 or error.filename}: {error.strerror}."
    return in_options(error)
